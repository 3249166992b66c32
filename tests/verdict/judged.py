import csv
import io

from ray_amcl.report import findings, opening
from ray_amcl.report.score_tables import results_csv
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.comparison import compare
from ray_amcl.verdict.record import verdict_record
from ray_amcl.verdict.sweeps import Sweep


class Judged:
    def __init__(self, builder):
        self.sweep = Sweep(SweepFolder(builder.path))
        self.comparisons = compare(self.sweep)
        self.record = verdict_record(self.sweep, self.comparisons)
        self.arms = self.record["arms"]
        self.verdicts = {name: each["verdict"] for name, each in self.arms.items()}
        self.headline = opening.headline(self.sweep, self.comparisons)
        self.facts = opening.sweep_facts(self.sweep, self.comparisons)
        self.caveats = " ".join(findings.caveats(self.sweep, self.comparisons))
        self.table = findings.verdict_table(self.sweep, self.comparisons)
        self.results = list(csv.DictReader(io.StringIO(results_csv(self.sweep))))
