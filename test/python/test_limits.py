"""Programs of extreme shapes: each is refused at a limit, or runs in a bounded time and space."""

import resource
import subprocess

import pytest
from harness import TORSH_RUN

TORSH_OPT = TORSH_RUN.with_name("torsh-opt")
MEMORY = 4 << 30
# Each case takes a few seconds at most, and one whose cost had blown up would take hours.
CPU_SECONDS = 120


def run(command, text, memory=MEMORY):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    return subprocess.run(
        command, input=text, capture_output=True, text=True, check=False, preexec_fn=set_limits
    )


def output_of(command, text):
    process = run(command, text)
    assert process.returncode == 0, process.stderr
    return process.stdout


def each(count, line):
    """So many copies of a line, in which `$` counts from 1, and `#` is one less."""
    return "".join(line.replace("$", str(n + 1)).replace("#", str(n)) + "\n" for n in range(count))


def main(body, functions=""):
    """A function that is called with `%x` as `[2]` and `%n` as 1."""
    return f"{functions} func @main(%x: mut f32[N], %n: i64) -> f32 {{ {body} }}"


def nest(depth, opening, core="%x[0] += 1"):
    return each(depth, opening) + core + "}" * depth


def chain(length, step, functions=""):
    steps = each(length, f"%v$ = {step}")
    return main(f"%v0 = %x[0..%n] {steps} return sum(%v{length})", functions)


def calls(depth, body, first="return %x", guard="true"):
    """Functions of which each calls the one before, and `@main` the last if `guard` holds."""
    signature = "(%x: f32[N], %n: i64) -> f32[?]"
    functions = f"func @f0{signature} {{ {first} }}" + each(
        depth, f"func @f${signature} {{ {body} }}"
    )
    return main(f"if {guard} {{ return sum(@f{depth}(%x, %n)) }} return 0", functions)


def of_rank(rank, size, expression):
    shape = each(rank, f"{size},")
    return main(f"%y = broadcast(%x[0], shape = [{shape}]) return sum({expression})")


NEVER = "%n > 1"
WINDOW = "starts = [%n - 1], ends = [%n]"
WITHIN_LIMITS = {
    "nested loops": main(nest(200, "for %i$ in 0..%n {") + "return 0"),
    "nested whiles": main(nest(250, "while %x[0] < 5 {") + "return 0"),
    "nested short loops": main(f"if {NEVER} {{ {nest(100, 'for %i$ in 0..2 {')} }} return 0"),
    "nested reductions": main("return " + nest(100, "reduce add (%i$ in 0..%n) { yield", "%x[0]")),
    "early returns": main(each(5000, "if %n == $ + 1 { return 1 }") + "return 0"),
    "checks": main(each(5000, "%x[mod(%n + $, 7) * (%n - 1)] += 1") + "return 0"),
    "chained ops": chain(1000, "%v# * %v# / %v#"),
    "chained windows": chain(100, f"slice(%v#, {WINDOW})"),
    "chained strides": chain(100, "slice(concat(%v#, %v#), steps = [2])"),
    "chained squares": chain(
        40,
        "@square(%v#)",
        "func @square(%x: f32[N]) -> f32[N * N] { return broadcast(%x[0], shape = [N * N]) }",
    ),
    "chained calls": chain(
        100,
        "@window(%v#, %n)",
        f"func @window(%x: f32[N], %n: i64) -> f32[?] {{ return slice(%x, {WINDOW}) }}",
    ),
    "deep calls": calls(127, "return @f#(%x + 1, %n)"),
    "deep windows": calls(40, f"return @f#(slice(%x, {WINDOW}), %n)"),
    "deep calls in deep loops": calls(
        20,
        nest(20, "for %i$ in 0..%n {", "%y = @f#(%x, %n) check_nonempty(i64(%y[0]))") + "return %x",
    ),
    "doubling calls": calls(60, "return @f#(@f#(%x, %n), %n)", "return softmax(%x)", NEVER),
    "many axes": of_rank(64, "1", "softmax(transpose(%y), axis = 3)"),
    "many symbolic axes": of_rank(
        40, "floordiv(%n, $ + 1) + 1", "reshape(transpose(%y), shape = [-1])"
    ),
    "huge sizes": main(
        f"if {NEVER} {{ %a = broadcast(%x[0], shape = [1099511627776, 1099511627776])"
        "return sum(softmax(matmul(%a, %a))) } return 0"
    ),
    "wide vectors": main("return horizontal_add(%x[0] * f32(lanes(1024)))"),
}
ARGUMENTS = ["-input=x=[2]", "-input=n=1"]


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_within_the_limits_compiled_code_agrees_with_the_interpreter(name):
    text = WITHIN_LIMITS[name]
    wanted = output_of([TORSH_RUN, "-interpret", *ARGUMENTS], text)
    assert output_of([TORSH_RUN, *ARGUMENTS], text) == wanted
    symbolic = output_of([TORSH_OPT, "-O3"], text)
    assert output_of([TORSH_RUN, "-interpret", "-entry=main", *ARGUMENTS], symbolic) == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (calls(128, "return @f#(%x, %n)"), "a chain of more than 128 nested calls"),
        (
            calls(
                60,
                'return @f#(@f#(%x, %n, prefix = "a."), %n, prefix = "b.")',
                '%w = const(file = "w.safetensors", name = "w") : f32 return %x * %w',
                NEVER,
            ),
            "give weights too many different names",
        ),
    ],
    ids=["call depth", "weight scopes"],
)
def test_past_a_limit_is_a_located_error(text, message):
    process = run([TORSH_RUN, *ARGUMENTS], text)
    first_line = process.stderr.splitlines()[0]
    assert process.returncode == 1
    assert first_line.startswith("<stdin>:")
    assert message in first_line


def test_only_the_first_errors_are_shown():
    process = run([TORSH_OPT], main(each(20000, "%a$ = %unknown$") + "return 0"))
    assert process.stderr.count("error:") == 100


def test_a_module_too_large_for_memory_is_an_error():
    ops = "".join(f"%{n + 1} = add(%{n}, %0)\n" for n in range(3_000_000))
    process = run([TORSH_OPT], f"func @f(%0: f32) {{ {ops} }}", memory=1 << 30)
    assert (process.returncode, process.stderr) == (1, "error: out of memory\n")
