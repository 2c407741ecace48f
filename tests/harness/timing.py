"""How pytest's workers share the tests, and where their time went."""

from collections import Counter

from xdist.scheduler import LoadScheduling


class OneAtATime(LoadScheduling):
    """xdist hands out long runs of tests, so one worker gets all the slow ones and the others end early."""

    def _send_tests(self, node, num):
        # A worker begins a test only once it knows the next.
        super()._send_tests(node, min(num, max(1, 2 - len(self.node2pending[node]))))


def slowest_files(stats):
    """A line for each file, with the time of its fixtures counted in."""
    seconds, tests = Counter(), Counter()
    for report in (report for reports in stats.values() for report in reports if hasattr(report, "duration")):
        seconds[report.fspath] += report.duration
        tests[report.fspath] += report.when == "call"
    return [f"{spent:7.1f}s {tests[path]:4} tests  {path}" for path, spent in seconds.most_common()]
