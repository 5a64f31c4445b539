"""Measure the CPU time and the peak memory of the stationarity package. Run it with one BLAS thread.

OPENBLAS_NUM_THREADS=1 python benchmarks/stationarity_speed.py
"""

import resource
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from stationarity import SyntheticStudy, cluster_subjects, cusum_test, designs, diagnose, select_segment

WINDOW = 50
LARGE_SUBJECT_COUNT = 10_000
GB_KB = 2**20


def print_cpu_time(label: str, function: Callable[..., object], repeat_count: int = 9) -> None:
    """Print the median CPU time of `function`, which is called with `repeat_count` values of `seed`."""
    times_s = []
    for seed in range(repeat_count):
        start_s = time.process_time()
        function(seed=seed)
        times_s.append(time.process_time() - start_s)
    print(f"{label:58}{median(times_s):8.3f} s")


def time_cusum_tests() -> None:
    panel = designs.one_dimensional(1).sample()
    default_test = partial(cusum_test, panel, WINDOW)
    default_test()  # The first call compiles or loads the kernels.
    single_basis_test = partial(default_test, basis="fourier", features=3, bases=1, adjust=False)
    print_cpu_time("One basis, unadjusted, N = 100, window 50, 2,000 draws", single_basis_test)
    print_cpu_time(
        "The same with the paper's bootstrap", partial(single_basis_test, bootstrap="paper"), repeat_count=3
    )
    print_cpu_time("Default test (cross-validation, four bases)", default_test)
    print_cpu_time("The same, unadjusted", partial(default_test, adjust=False))
    small_tests = {
        "N = 25": partial(cusum_test, designs.one_dimensional(3, subjects=25).sample(), 55),
        "IHS-like": partial(cusum_test, designs.ihs_like().sample(), 30),
    }
    for label, small_test in small_tests.items():
        print_cpu_time(f"Default test, {label}", small_test)
        print_cpu_time("The same, unadjusted", partial(small_test, adjust=False))
    print_cpu_time(
        "Default scan of 11 windows", partial(select_segment, panel, range(25, 80, 5)), repeat_count=3
    )


def time_clustering_and_diagnosis() -> None:
    clustering = partial(cluster_subjects, designs.two_groups().sample())
    clustering()  # The first call compiles or loads the kernels.
    print_cpu_time("Clustering, N = 50, number of clusters chosen", clustering)
    study = SyntheticStudy(subjects=60, steps=84, change="effect", levels=1, weekends=0.8, shocks=0.4)
    print_cpu_time("The whole report, N = 60, T = 84", partial(diagnose, study.sample()), repeat_count=1)


def time_large_panels() -> None:
    panel = designs.one_dimensional(1, subjects=LARGE_SUBJECT_COUNT, changes=()).sample()
    print_cpu_time("Default test, N = 10,000, window 100", partial(cusum_test, panel), repeat_count=1)
    panel = designs.two_groups(LARGE_SUBJECT_COUNT, 100, ((70,), (30,))).sample()
    print_cpu_time("Clustering, N = 10,000, T = 100", partial(cluster_subjects, panel), repeat_count=1)


def main() -> None:
    time_cusum_tests()
    time_clustering_and_diagnosis()
    time_large_panels()
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / GB_KB:.2f} GB")


if __name__ == "__main__":
    main()
