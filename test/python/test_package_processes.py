"""The package among threads and processes: the pool's size and sleep, `fork`, and memory."""

import os
import subprocess
import textwrap

import pytest
from processes import python

CORES = len(os.sched_getaffinity(0))
several_cores = pytest.mark.skipif(CORES < 2, reason="one core has no pool")

# `workers()` makes a call that is worth many threads, and gives the threads that it left.
POOL = """
import pathlib
SQUARE = "func @main(%x: f32[N, N]) -> f32[N, N] { return matmul(%x, %x) }"
x = np.ones((256, 256), np.float32)

def workers(module):
    assert (module(x) == 256).all()
    time.sleep(0.2)
    return [task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]
"""
COUNT = "print(len(workers(torsh_opt.compile(SQUARE))))"


def with_pool(text, **options):
    return python(POOL + textwrap.dedent(text), **options)


@several_cores
def test_the_pool_keeps_to_the_cores_that_the_process_may_use():
    first, second, *_ = os.sched_getaffinity(0)
    assert with_pool(f"os.sched_setaffinity(0, [{first}])\n{COUNT}") == 0
    assert with_pool(f"os.sched_setaffinity(0, [{first}, {second}])\n{COUNT}") == 1


# A stand-in for the cgroup folder, in both versions' forms, that only its own process sees.
QUOTA = """
mount -t tmpfs stand-in /sys/fs/cgroup && cd /sys/fs/cgroup || exit
for group in $(cut -d: -f3 /proc/self/cgroup); do
  mkdir -p ./$group cpu/$group
  touch ./$group/cgroup.controllers
  echo $0 100000 > ./$group/cpu.max
  echo $0 > cpu/$group/cpu.cfs_quota_us
  echo 100000 > cpu/$group/cpu.cfs_period_us
done
exec "$@"
"""


@several_cores
def test_the_pool_keeps_to_a_cgroup_s_quota():
    def limited(cores):
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", QUOTA, str(cores * 100_000)]

    if subprocess.run([*limited(1), "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    assert [with_pool(COUNT, within=limited(cores)) for cores in (1, 2)] == [0, 1]


def test_an_idle_pool_never_wakes():
    before, after = with_pool("""
        def states():
            files = [pathlib.Path(f"/proc/self/task/{task}/status") for task in tasks]
            lines = [line for file in files for line in file.read_text().splitlines()]
            return [line for line in lines if line.startswith("State") or "ctxt" in line]

        tasks = workers(torsh_opt.compile(SQUARE, threads=3))
        for _ in range(100):
            if "running" in str(before := states()):
                time.sleep(0.1)
        time.sleep(0.3)
        print(json.dumps([before, states()]))
    """)
    assert before == after
    assert before.count("State:\tS (sleeping)") == 2


def test_a_child_calls_and_compiles_whatever_other_threads_were_doing_at_the_fork():
    statuses = with_pool("""
        import signal
        module, is_done = torsh_opt.compile(SQUARE, threads=2), threading.Event()
        workers(module)
        TOTAL = "func @main(%x: f32[N]) -> f32 { return sum(%x) }"
        growing = torsh_opt.compile(TOTAL, specializations=256)

        def keep(work):
            for n in range(10**9):
                if is_done.is_set():
                    break
                work(n)

        works = [lambda n: module(x), lambda n: growing(np.ones(n, np.float32))]
        threads = [threading.Thread(target=keep, args=[work]) for work in works]
        [thread.start() for thread in threads]
        children = []
        for _ in range(6):
            time.sleep(0.01)
            children.append(os.fork())
            if children[-1] == 0:
                signal.alarm(120)
                os._exit(growing(np.ones(999, np.float32)) != 999 or len(workers(module)) != 1)
        is_done.set()
        print([os.waitpid(child, 0)[1] for child in children])
    """)
    assert statuses == [0] * 6


def test_eight_threads_make_a_million_calls_and_memory_does_not_grow():
    wrong, failed, growth = python("""
        from concurrent.futures import ThreadPoolExecutor
        pick = torsh_opt.compile('''func @pick(%x: i64[N], %at: i64) -> (i64, i64[N]) {
          return %x[%at], %x + %at
        }''')

        def work(thread, calls):
            # Seven shapes, of which one has a result large enough to lend and one has gaps.
            xs = [np.arange(n) + thread for n in (4, 5, 6, 7, 8, 600)]
            xs.append(np.repeat(xs[0], 2)[::2])
            wrong = failed = 0
            for call in range(calls):
                x, at = xs[call % 7], call % 4
                try:
                    if call % 50 == 0:
                        pick(x, 1000 + call) if call % 100 else pick(x, 0.5)
                    else:
                        picked, moved = pick(x, at)
                        wrong += picked.item() != thread + at or moved[3] != thread + at + 3
                except torsh_opt.Error as error:
                    failed += (f"index {1000 + call} " if call % 100 else "`0.5`") in str(error)
            return wrong, failed

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8), [5000] * 8))
            before = resident()
            wrong, failed = np.sum(list(pool.map(work, range(8), [125_000] * 8)), axis=0)
            print(json.dumps([int(wrong), int(failed), resident() - before]))
    """)
    assert (wrong, failed) == (0, 20_000)
    # The least leak in each failing call, of 32 bytes, would be more.
    assert growth < 512 << 10
