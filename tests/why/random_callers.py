"""Random C programs whose threads stop in a call, having noted what they passed.

The callers compute their arguments in the ways that mislead: from memory that they then
change, in loops and branches, through pointers, tail calls and other functions' frames.
"""

ARGUMENTS = 8

_PRELUDE = """
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#define APART __attribute__((noinline))
struct box { int x, y, cells[4]; };
void stop(int, int, int, int, int, int, int, int);
int global[THREADS][4];
static volatile int sink;
APART int opaque(int x) { sink = x; return x * 7 % 13; }
APART void bump(int *x) { *x += 3; }
"""

# With KEEPS the callee holds its arguments across a call; without, only the caller can.
STOP = """
#define _GNU_SOURCE
#include <stdio.h>
#include <unistd.h>
static __thread volatile int seen[8];
__attribute__((noipa)) static void report(void)
{
    printf("%d %d %d %d %d %d %d %d %d ready\\n", gettid(),
           seen[0], seen[1], seen[2], seen[3], seen[4], seen[5], seen[6], seen[7]);
    fflush(stdout);
    pause();
}
void stop(int a, int b, int c, int d, int e, int f, int g, int h)
{
    do {
        seen[0] = a, seen[1] = b, seen[2] = c, seen[3] = d;
        seen[4] = e, seen[5] = f, seen[6] = g, seen[7] = h;
        report();
    } while (KEEPS);
    seen[0] = 0;
}
"""


def _place(rng, thread):
    index = rng.randrange(4)
    names = "a", "b", "c", "u", "v", "box->x", "box->y", f"box->cells[{index}]"
    return rng.choice([*names, f"own[{index}]", f"global[{thread}][{index}]"])


def _expression(rng, thread, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice([_place(rng, thread)] * 3 + [str(rng.randrange(-3, 200))])
    x, y, z = (_expression(rng, thread, depth - 1) for _ in range(3))
    return rng.choice(
        [
            f"({x} {rng.choice('+-*^&|')} {y})",
            f"({x} {rng.choice('/%')} (({y} & 7) + 2))",
            f"({x} {rng.choice(['<', '==', '>=', '>'])} {y})",
            f"({x} {rng.choice(['<', '!=', '<='])} {y} ? {z} : {x})",
            f"({x} {rng.choice(['<<', '>>'])} 3)",
            f"({rng.choice(['short', 'signed char', 'unsigned char'])}){x}",
            f"(int)((unsigned){x} / 5)",
            f"own[{x} & 3]",
            f"box->cells[{x} & 3]",
            f"opaque({x})",
        ]
    )


def _statement(rng, thread, depth=1):
    place, value = _place(rng, thread), _expression(rng, thread)
    choices = [f"{place} = {value};", f"{place}++;", f"bump(&{place});"]
    if depth:
        one, other = (_statement(rng, thread, depth - 1) for _ in range(2))
        choices += [
            f"if ({value} & 1) {{ {one} }} else {{ {other} }}",
            f"for (int i = opaque({value}) & 3; i--;) {{ {one} {other} }}",
            f"switch ({value} & 7) {{ case 0: {one} case 1: case 5: a++; break;"
            f" case 2: {other} case 3: b--; break; case 4: c += 2; }}",
        ]
    return rng.choice(choices)


def _function(rng, thread, name, callee):
    """The arguments are settled first, so that their sources may change afterwards."""
    count = ARGUMENTS if callee == "stop" else 3
    names = [f"p{index}" for index in range(count)]
    statements = [_statement(rng, thread) for _ in range(rng.randrange(3))]
    statements += [f"int {x} = {_expression(rng, thread, 1)};" for x in names]
    statements += [_statement(rng, thread) for _ in range(rng.randrange(2))]
    passed = ", ".join(names + ["box"] * (callee != "stop"))
    after = rng.choice(["", f"sink = {_expression(rng, thread)};", "sink = a + p1;"])
    return f"""
APART void {name}(int a, int b, int c, struct box *box)
{{
    int u = a + 1, v = b, own[4] = {{a, b, c, 4}};
    {" ".join(statements)}
    {callee}({passed});
    {after}
}}"""


def random_program(rng, threads):
    parts = [_PRELUDE.replace("THREADS", str(threads))]
    for thread in range(threads):
        parts += [
            _function(rng, thread, f"inner{thread}", "stop"),
            _function(rng, thread, f"outer{thread}", f"inner{thread}"),
            f"""
void *start{thread}(void *seed)
{{
    int n = (long)seed;
    struct box box = {{n, n + 1, {{5, n * 3, 7, 8}}}};
    outer{thread}(n + 2, opaque(n), 11, &box);
    return seed;
}}""",
        ]
    starts = "".join(
        f"pthread_create(&thread, 0, start{x}, (void *)(long)(getpid() % 90 + {x}));"
        for x in range(threads)
    )
    return "\n".join(
        [*parts, f"int main() {{ pthread_t thread; {starts} sleep(100); }}"]
    )
