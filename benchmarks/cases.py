"""The cases of each benchmark table."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.preprocessing import scale

from .datasets import Bundled, Embeddings, Generated, Source, Stored, Text, noisy, single

TABLES = (
    "binary",
    "family",
    "wide",
    "encoders",
    "small",
    "linear",
    "regularized",
    "search",
    "large",
)
# The usual order of speed, so that a cut-off spares as much time as it can.
KERNEL_PEERS = ("onedal32", "onedal64", "sklearn")
PEERS = (*KERNEL_PEERS, "linearsvc", "onnxruntime", "svm-train")


@dataclass(frozen=True)
class Case:
    """One problem: `estimator(**settings)` on `source`, or a search over `grid` around it."""

    table: str
    name: str
    source: Source
    settings: dict[str, Any] = field(default_factory=dict)
    estimator: str = "SVC"
    grid: dict[str, list[float]] | None = None
    peers: tuple[str, ...] = KERNEL_PEERS
    ours: tuple[str, ...] = ("widemargin",)
    """The ways of running widemargin. Ratios are to the first."""

    @property
    def is_regression(self) -> bool:
        return self.estimator.endswith("SVR")

    def with_settings(self, **settings: Any) -> "Case":
        return replace(self, settings=self.settings | settings)


def _rbf(table: str, name: str, source: Source, C: float, gamma: float) -> Case:
    return Case(table, name, source, {"C": C, "gamma": gamma})


def _small(name: str, source: Source, **settings: Any) -> Case:
    peers = ("sklearn", *KERNEL_PEERS[:2], "onnxruntime")
    return Case("small", name, source, settings, peers=peers, ours=("widemargin", "train"))


def _regression(name: str, source: Source, gamma: float, epsilon: float) -> Case:
    return Case("family", name, source, {"C": 10, "gamma": gamma, "epsilon": epsilon}, "SVR")


def _one_class(name: str, source: Source, gamma: float) -> Case:
    settings = {"nu": 0.1, "gamma": gamma}
    return Case("family", name, source, settings, "OneClassSVM", peers=("sklearn",))


def _linear(sources: dict[str, Source]) -> list[Case]:
    """LinearSVC regularises the bias, so it is a peer only where we do so too."""
    free = {"kernel": "linear", "C": 1}
    forms = [
        ("linear", free, ("onedal64", "sklearn"), ("widemargin",)),
        ("regularized", free | {"bias": "regularized"}, ("linearsvc",), ("train",)),
    ]
    return [
        Case(table, f"{name}-{table}", source, settings, peers=peers, ours=ours)
        for table, settings, peers, ours in forms
        for name, source in sources.items()
    ]


def _search(name: str, source: Source, estimator: str = "SVC", **settings: Any) -> Case:
    Cs = [0.1, 1, 10] if estimator == "SVR" else [0.1, 1, 10, 100, 1000]
    grid = {"C": Cs, "gamma": [0.01, 0.03, 0.1, 0.3, 1]}
    peers, ours = ("sklearn", *KERNEL_PEERS[:2]), ("widemargin", "gridsearch")
    return Case("search", name, source, settings, estimator, grid, peers, ours)


def _covtype(n_rows: int | None) -> Stored:
    return Stored("covtype", n_rows, scale, lambda y: np.where(y == 2, 1, -1))


def _odd(source: Stored) -> Stored:
    return replace(source, target=lambda y: y % 2)


def _embeddings(table: str, *shape: int, long_tail: bool = False) -> Case:
    """It is named for its rows, features and classes."""
    name = "x".join(map(str, shape)) + "-tail" * long_tail
    source = Embeddings(*shape, long_tail=long_tail)
    # With hundreds of classes, oneDAL is the slower peer, and may run out of memory.
    peers = ("sklearn",) if source.n_classes > 200 else KERNEL_PEERS
    return Case(table, name, source, {"C": 10, "gamma": 1}, peers=peers)


MNIST = Stored("mnist", 20_000, lambda X: X / 255)
_MAGIC = Stored("magic", features=scale)
_COD_RNA = Stored("cod_rna", features=scale)
_REUTERS = Stored("reuters", keep_sparse=True)
_BANKING, _EMOJI = Stored("banking", features=single), Stored("emoji", features=single)
_NOISY_MNIST = replace(MNIST, features=noisy)
_POLY = {"kernel": "poly", "degree": 3, "coef0": 1}
_IRIS = _small("iris", Bundled("iris"))

STORED = [
    _rbf("binary", "a9a", Stored("a9a"), 1, 0.05),
    _rbf("binary", "a9a-hard", Stored("a9a", 16_000), 100, 0.05),
    _rbf("binary", "ijcnn1", Stored("ijcnn1"), 32, 2),
    _rbf("binary", "w8a", Stored("w8a"), 8, 0.05),
    _rbf("binary", "magic", _MAGIC, 10, 0.1),
    _rbf("binary", "magic-hard", _MAGIC, 1000, 0.1),
    _rbf("binary", "cod_rna", _COD_RNA, 8, 0.125),
    _rbf("binary", "covtype", _covtype(50_000), 10, 0.1),
    _rbf("binary", "mnist-odd", _odd(MNIST), 10, 0.02),
    _rbf("family", "letter", Stored("letter", features=scale), 16, 0.125),
    _rbf("family", "mnist", MNIST, 10, 0.02),
    _rbf("family", "reuters", _REUTERS, 10, 1),
    _rbf("family", "sector", Stored("sector", keep_sparse=True), 10, 1),
    _regression("cadata", Stored("cadata", None, scale, scale), 0.5, 0.1),
    _regression("diamonds", Stored("diamonds", None, scale, scale), 0.1, 0.05),
    Case("family", "magic-nu", _MAGIC, {"nu": 0.35, "gamma": 0.1}, "NuSVC"),
    _one_class("cod_rna-one", _COD_RNA, 0.125),
    Case("family", "ijcnn1-poly", Stored("ijcnn1"), _POLY | {"C": 32, "gamma": 1}),
    _rbf("wide", "banking", _BANKING, 10, 1),
    _rbf("wide", "banking-odd", _odd(_BANKING), 10, 1),
    Case("wide", "banking-linear", _BANKING, {"kernel": "linear", "C": 10}),
    _rbf("wide", "emoji", replace(_EMOJI, n_rows=15_000), 1, 1),
    _rbf("wide", "emoji-odd", _odd(_EMOJI), 1, 1),
    _rbf("wide", "emoji-free", _odd(replace(_EMOJI, n_rows=10_000)), 10, 1),
    Case("wide", "emoji-svr", replace(_EMOJI, n_rows=10_000, target=scale), {"gamma": 1}, "SVR"),
    _rbf("encoders", "noisy-mnist", _NOISY_MNIST, 10, 0.02),
    _rbf("encoders", "noisy-mnist-odd", _odd(_NOISY_MNIST), 10, 0.02),
    _embeddings("encoders", 20_000, 128, 2),
    _embeddings("encoders", 20_000, 128, 30, long_tail=True),
    _embeddings("encoders", 10_000, 768, 2),
    _embeddings("encoders", 10_000, 768, 100, long_tail=True),
    _embeddings("encoders", 10_000, 768, 500),
    _embeddings("encoders", 10_000, 1536, 10),
    _embeddings("encoders", 8000, 1536, 500, long_tail=True),
    _embeddings("encoders", 4000, 5000, 2),
    _embeddings("encoders", 4000, 5000, 50),
    _IRIS,
    _small("heart_scale", Text("heart_scale", features=np.asarray)),
    _small("svmguide1", Text("svmguide1"), C=2, gamma=0.5),
    *_linear(
        {"a9a": Stored("a9a"), "ijcnn1": Stored("ijcnn1"), "cod_rna": _COD_RNA, "reuters": _REUTERS}
    ),
    _search("magic-search", Stored("magic", 5000, scale)),
    _search("magic-search-raw", Stored("magic", 5000), standardize=True),
    _search("pendigits-search", Stored("pendigits", 2000, scale)),
    _search("cadata-search", Stored("cadata", 2000, scale, scale), "SVR"),
    _rbf("large", "covtype-100k", _covtype(100_000), 10, 0.1),
    replace(_rbf("large", "covtype-all", _covtype(None), 10, 0.1), peers=()),
]

_TEXT_LIKE = Generated(3000, 10_000, density=0.005, layout="csr")

SELF_CONTAINED = [
    _rbf("binary", "dense", Generated(10_000), 1, 0.05),
    _rbf("binary", "dense-hard", Generated(5000, 8), 300, 0.1),
    _rbf("binary", "dense-wide", Generated(4000, 500), 10, 0.002),
    _rbf("binary", "mostly-zeros", Generated(8000, 200, density=0.05), 10, 0.05),
    _rbf("family", "digits", Bundled("digits"), 10, 0.001),
    _rbf("family", "sparse", _TEXT_LIKE, 10, 0.05),
    _regression("regression", Generated(5000, 8, None), 0.1, 0.1),
    Case("family", "dense-nu", Generated(), {"nu": 0.35, "gamma": 0.05}, "NuSVC"),
    _one_class("dense-one", Generated(10_000), 0.05),
    Case("family", "dense-poly", Generated(), _POLY | {"C": 1, "gamma": 0.05}),
    _embeddings("wide", 5000, 384, 2),
    _embeddings("wide", 5000, 384, 40, long_tail=True),
    _IRIS,
    _small("cancer", Bundled("breast_cancer", scale)),
    *_linear({"dense": Generated(10_000), "sparse": _TEXT_LIKE}),
    _search("dense-search", Generated(1000, 8)),
    _rbf("large", "dense-50k", Generated(50_000), 1, 0.05),
]


def choose(cases: list[Case], names: list[str]) -> list[Case]:
    """The cases named, singly or by table; all of them if none is."""
    known = dict.fromkeys([*(case.table for case in cases), *(case.name for case in cases)])
    if unknown := set(names) - set(known):
        raise ValueError(f"No case {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.")
    return [case for case in cases if not names or {case.name, case.table} & set(names)]
