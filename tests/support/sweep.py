"""Trains on seeded random problems, many of them hostile, and checks each result independently.

    python tests/support/sweep.py COUNT [FIRST_SEED]

prints each problem that needs a look, then a tally. `draw(seed)` gives that problem again.
"""

import copy
import dataclasses
import faulthandler
import signal
import sys
import time
import traceback
import warnings
from collections import Counter

import numpy as np
from scipy import sparse

import oracle
import widemargin as wm
from judge import fault_in, fault_in_probabilities, fault_in_shortfall, fault_on_shifting
from problems import peer_of

SOUND = ("solved", "stopped short", "refused", "useless")
FAULTS = ("wrong", "crashed", "hung")
TANIMOTO_SEEDS = 10**9
SLOW_SECONDS, HUNG_SECONDS = 2, 15
# Errors that name a real obstacle in the problem.
REFUSALS = ("nu is infeasible", "greater than one", "too large", "not separable")


@dataclasses.dataclass
class Case:
    X: object
    y: object
    keywords: dict
    traits: tuple = ()

    def train(self, **changes):
        return wm.train(self.X, self.y, warn=False, **self.keywords | changes)

    @property
    def data(self):
        return self.X, self.y, self.keywords.get("sample_weight")

    def __str__(self):
        settings = [
            f"{name}={value:.2g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.keywords.items()
            if not name.endswith("weight")
        ]
        return f"{self.X.shape} {' '.join(settings)}; {', '.join(self.traits)}"


class Dice:
    """Random choices, which note the traits that come up. `harshness` scales their chances."""

    def __init__(self, seed):
        self.rng, self.traits = np.random.default_rng(seed), []
        self.harshness = self.pick(0.3, 1, 1, 2)

    def fork(self):
        """Dice that note their traits here, but whose throws leave these dice's own as they are."""
        twin = copy.copy(self)
        twin.rng = self.rng.spawn(1)[0]
        return twin

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def power(self, low, high, size=None):
        return 10 ** self.rng.uniform(low, high, size)

    def has(self, trait, chance):
        if found := self.rng.random() < chance * self.harshness:
            self.traits.append(trait)
        return found


def laplacian(first, second):
    return np.exp(-oracle.cdist(oracle.dense(first), oracle.dense(second), "cityblock"))


def draw(seed):
    """Seeds from TANIMOTO_SEEDS up give problems for that kernel."""
    case = _drawn(seed)
    if seed < TANIMOTO_SEEDS:
        return case
    unused = ("gamma", "degree", "coef0", "standardize")
    keywords = {name: value for name, value in case.keywords.items() if name not in unused}
    return dataclasses.replace(case, keywords=keywords | {"kernel": "tanimoto"})


def _drawn(seed):
    dice = Dice(seed)
    sizes = [(2, 12), (12, 400), (401, 1200), (2501, 3000), (4001, 5000)]
    n_rows = int(dice.rng.integers(*dice.rng.choice(sizes, p=[0.1, 0.7, 0.15, 0.025, 0.025])))
    n_features = dice.pick(1, 2, 2, 3, 5, 8, 13, 30, *([100, 250] if n_rows < 1200 else []))
    X = dice.rng.normal(size=(n_rows, n_features))
    if dice.has("mostly zeros", 0.25):
        X *= dice.rng.random(X.shape) < dice.pick(0.03, 0.1, 0.3)
    if dice.has("whole numbers", 0.1):
        X = np.round(X)
    keywords = _settings(dice, n_rows)
    y = _targets(dice, X, keywords)
    X, y = _distorted(dice, X, y)
    X = _with_raw_columns(dice.fork(), X)
    if dice.has("weights", 0.3):
        reach = dice.pick(0.5, 0.5, 3, 8)
        weights = dice.power(-reach, reach, n_rows) * dice.pick(1, 1, dice.power(-8, 8))
        weights[1:] *= dice.rng.random(n_rows - 1) > dice.pick(0, 0.3)
        keywords["sample_weight"] = weights
        dice.traits[-1] += f" up to {weights.max():.0e}"
    return Case(_laid_out(dice, X, keywords), y, keywords, tuple(dice.traits))


def _settings(dice, n_rows):
    task, form = dice.pick(
        *[("classify", "C")] * 3, ("classify", "nu"), ("regress", "C"), ("regress", "nu"),
        ("regress", "C"), ("outliers", "nu"),
    )  # fmt: skip
    own = ["precomputed", laplacian] if n_rows < 3000 else []
    kernel = dice.pick("rbf", "rbf", "rbf", "linear", "linear", "poly", "poly", "sigmoid", *own)
    keywords = {"task": task, "kernel": kernel, "threads": dice.pick(1, 1, 3)}
    if form == "nu":
        extreme = dice.has("extreme nu", 0.15)
        keywords["nu"] = dice.pick(1.0, dice.power(-8, -1)) if extreme else dice.power(-1, -0.15)
    elif dice.rng.random() < 0.3:
        keywords["bias"] = "regularized"
    if task == "regress" or form == "C":
        keywords["C"] = dice.power(-8, 8) if dice.has("extreme C", 0.2) else dice.power(-1, 2)
    if task == "regress" and form == "C":
        keywords["epsilon"] = dice.pick(0.0, 0.1, 0.1, dice.power(-6, 2))
    if kernel in ("rbf", "poly", "sigmoid"):
        extreme = dice.has("extreme gamma", 0.15)
        keywords["gamma"] = dice.power(-8, 8) if extreme else dice.pick("scale", "scale", "auto")
    if kernel in ("poly", "sigmoid"):
        keywords["coef0"] = dice.pick(0.0, 1.0, 1.0, -1.0, 10.0)
    if kernel == "poly":
        keywords["degree"] = dice.pick(0, 1, 2, 2, 3, 3, 3, 4, 7)
    if dice.has("extreme tol", 0.2):
        keywords["tol"] = dice.power(-11, 0.5)
    if kernel != "precomputed" and dice.rng.random() < 0.25:
        keywords["standardize"] = True
    if dice.has("little memory", 0.1):
        keywords["memory"] = dice.power(-1, 1.5)
    return keywords


def _targets(dice, X, keywords):
    if keywords["task"] == "outliers":
        return None
    rng = dice.rng
    trend = X @ rng.normal(size=X.shape[1]) / np.sqrt(X.shape[1])
    y = dice.pick(trend, np.sin(3 * trend)) + dice.pick(0, 0.1, 1) * rng.normal(size=len(X))
    if keywords["task"] == "regress":
        y *= dice.power(-8, 8) if dice.has("scaled targets", 0.15) else 1
        return y + (dice.power(0, 8) if dice.has("offset targets", 0.1) else 0)
    n_classes = min(dice.pick(2, 2, 2, 2, 3, 4, 9), len(X))
    places = np.argsort(np.argsort(y, kind="stable")) / len(X)
    if dice.has("class weights", 0.15):
        keywords["class_weight"] = dice.pick("balanced", dict(enumerate(dice.power(-3, 3, 9))))
    return (places ** (6 if dice.has("unequal classes", 0.15) else 1) * n_classes).astype(int)


def _distorted(dice, X, y):
    rng, (n_rows, n_features) = dice.rng, X.shape
    copies, originals = rng.integers(n_rows, size=(2, dice.pick(1, n_rows // 3, 2 * n_rows)))
    if dice.has("duplicates", 0.2):
        X[copies] = X[originals]
        if y is not None and not dice.has("contradictions", 0.5):
            y[copies] = y[originals]
        if dice.has("jitter", 0.3):
            X[copies] *= 1 + dice.power(-15, -4) * rng.normal(size=X[copies].shape)
    if dice.has("repeated column", 0.05):
        X[:, -1] = X[:, 0]
    if dice.has("constant column", 0.05):
        X[:, 0] = rng.normal()
    if dice.has("far rows", 0.1):
        X[copies[:3]] *= dice.power(1, 8)
    if dice.has("far cluster", 0.05):
        X[: n_rows // 3] += dice.power(1, 8)
    if dice.has("offset", 0.15):
        X += dice.power(0, 8) * rng.normal(size=n_features)
    if dice.has("scaled columns", 0.15):
        reach = dice.pick(2, 4, 8)
        X *= dice.power(-reach, reach, n_features)
    if dice.has("scaled", 0.2):
        X *= dice.power(-8, 8)
    dice.traits.append(f"values up to {np.abs(X).max():.0e}")
    return X, y


def _with_raw_columns(dice, X):
    """Columns as they come out of a database. Some follow the first feature, and some are noise."""
    rng, n_rows, columns = dice.rng, len(X), []

    def shares():
        return dice.pick(rng.random(n_rows), np.argsort(np.argsort(X[:, 0])) / n_rows)

    if dice.has("fill values", 0.08):
        count, feature = dice.pick(1, 1, n_rows // 10), rng.integers(X.shape[1])
        X[rng.integers(n_rows, size=count), feature] = dice.pick(-9999, 999_999, 1e20, 9.97e36)
    if dice.has("timestamps", 0.1):
        a_second = dice.pick(1, 1, 1000)
        columns.append(np.round(a_second * (1.7e9 + dice.pick(86_400, 3e7) * shares())))
    if dice.has("ids", 0.08):
        columns.append(dice.pick(1, 1e9) + np.round(dice.pick(n_rows, 1e8) * shares()))
    if dice.has("amounts", 0.08):
        columns.append(np.round(np.exp(dice.pick(3, 10) + 10 * shares() ** 2), 2))
    return np.column_stack([X, *columns])


def _laid_out(dice, X, keywords):
    layouts = ["C", "C", "Fortran", "csr"]
    if keywords["kernel"] == "precomputed":
        X = dice.pick(X @ X.T, laplacian(X, X))
        X /= max(1, X.max() / 1e30)  # within float32's range
    if keywords["kernel"] in ("precomputed", laplacian) and keywords.get("standardize", True):
        layouts.remove("csr")
    layout, dtype = dice.pick(*layouts), dice.pick("float64", "float64", "float32")
    dice.traits.append(f"{layout} {dtype}")
    X = X.astype(dtype, order="F" if layout == "Fortran" else "C")
    return sparse.csr_array(X) if layout == "csr" else X


def peer_solves(model, case):
    """Whether scikit-learn solves the case in few steps, to the oracle's satisfaction."""
    params, weights = model.params, case.keywords.get("sample_weight")
    if params["bias"] != "free" or case.X.shape[0] > 1200:
        return False
    kernel = oracle.tanimoto if params["kernel"] == "tanimoto" else case.keywords["kernel"]
    peer = peer_of(model, kernel=kernel, tol=params["tol"] / 2, max_iter=20_000)
    kept = np.arange(case.X.shape[0]) if weights is None else np.flatnonzero(weights)
    X = oracle.standardized(model, case.X)[kept]
    with warnings.catch_warnings(action="ignore"):
        try:
            peer.fit(
                X[:, kept] if params["kernel"] == "precomputed" else X,
                *(None if values is None else values[kept] for values in (case.y, weights)),
            )
        except ValueError:
            return False
    found = {"support": kept[peer.support_], "dual_coef": peer.dual_coef_, "report": None}
    found["n_support"] = peer.n_support_
    twin = dataclasses.replace(model, hyperplanes=None, **found)
    return not peer.fit_status_ and not fault_in(twin, case)


def judge(case):
    """A verdict, which should be one of SOUND; its grounds; and the fit's processor time."""
    started = time.process_time()
    try:
        with warnings.catch_warnings(action="error"):
            model = case.train()
    except Exception as error:
        return _verdict_on(error), repr(error), time.process_time() - started
    seconds = time.process_time() - started
    if not (np.isfinite(model.dual_coef).all() and np.isfinite(model.intercept).all()):
        return "wrong", "the model is not finite", seconds
    with np.errstate(all="ignore"):
        if model.report.converged:
            try:
                fault = fault_in(model, case) or fault_on_shifting(model, case)
                fault = fault or fault_in_probabilities(case)
            except TimeoutError as error:
                return "hung", f"{error!r} in a further fit", seconds
            return "wrong" if fault else "solved", fault, seconds
        if fault := fault_in_shortfall(model, case):
            return "wrong", fault, seconds
        needless = "margin vanishes" not in model.report.reason and peer_solves(model, case)
    return "gave up early" if needless else "stopped short", str(model.report), seconds


def _verdict_on(error):
    if isinstance(error, TimeoutError):
        return "hung"
    if isinstance(error, ValueError) and "worse than a constant" in str(error):
        return "useless"
    refused = isinstance(error, ValueError) and any(words in str(error) for words in REFUSALS)
    return "refused" if refused else "crashed"


def main(count, first=0):
    def time_out(*_):
        if any(frame.f_code is Case.train.__code__ for frame, _ in traceback.walk_stack(None)):
            raise TimeoutError

    faulthandler.enable()
    signal.signal(signal.SIGPROF, time_out)
    tally = Counter()
    for seed in range(first, first + count):
        case = draw(seed)
        signal.setitimer(signal.ITIMER_PROF, HUNG_SECONDS, 1)
        verdict, grounds, seconds = judge(case)
        tally[verdict] += 1
        tally["slow"] += seconds > SLOW_SECONDS
        if verdict not in SOUND or seconds > SLOW_SECONDS:
            print(f"{seed} {verdict} in {seconds:.1f} s: {grounds}\n    {case}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(dict(tally))
    return any(tally[verdict] for verdict in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
