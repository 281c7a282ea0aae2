/* A reduction operator that takes for ever, and makes calls as a polling loop would. */
static int step(int value)
{
    return value / 2 + 1;
}

void compute(int *in, int *inout, int *count, void *type)
{
    for (;;)
        *inout = step(*inout);
}
