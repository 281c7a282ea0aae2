/* Built twice, with -DWORK=first and -DWORK=second: two libraries of one shape. */
double WORK(double value, long steps)
{
    for (long i = 0; i < steps; i++)
        value = 1 / (value + 1.5);
    return value;
}
