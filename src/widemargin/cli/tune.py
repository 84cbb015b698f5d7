"""Choose C and gamma by cross-validation, and save the best model.

A list of values is separated by commas or spaces. Without one, the data chooses the values of C
and gamma. Ctrl-C reports the best of the settings that were finished.

examples:
  widemargin tune penguins.csv --target species --plot penguins.png
  widemargin tune spam.svm --standardize -C 1,10,100 --gamma 0.01,0.1,1 -o spam.wm
  widemargin tune loans.csv --target default --scoring recall --positive yes
  widemargin tune houses.csv --target price --task regress --scoring neg_mean_absolute_error
"""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.tune_api import resolve_scoring
from widemargin.tuning import Search, Study
from widemargin.tuning.grid import spell, spell_value

from .data import TrainingData, read_training_data, training_keywords
from .labels import named_class
from .options import add_training_options, check_apart, count, gamma, model_output
from .picture import Picture
from .summary import model_facts, model_lines
from .terminal import aligned, counted, say, say_json

_AXES: dict[str, Callable[[str], Any]] = {
    "-C": float,
    "--gamma": gamma,
    "--epsilon": float,
    "--nu": float,
    "--degree": int,
    "--coef0": float,
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="the model file (the data's name, with .wm)")
    add("--plot", metavar="FILE", help="draw a heat map in a .png, .svg or .pdf file")
    add("--top", type=count, default=10, metavar="N", help="the settings to list (10)")
    add = parser.add_argument_group("the search").add_argument
    add("--folds", type=count, default=5, metavar="N", help="(5)")
    add("--scoring", metavar="NAME", help="a scikit-learn scorer, such as f1 (accuracy, or R^2)")
    add(
        "--positive",
        metavar="LABEL",
        help="the class that recall, f1 and the like are about (1 or True, or else the rarer)",
    )
    for flag, read in _AXES.items():
        add(flag, type=_list_of(read), nargs="+", action="extend", metavar="LIST", help="to try")
    add_training_options(parser, omit=_AXES)


def run(arguments: Namespace) -> None:
    output = model_output(arguments)
    picture = None
    if arguments.plot is not None:
        picture = Picture(arguments.plot, arguments.data, layout="constrained")
        check_apart(output, arguments.plot, "picture")
    if arguments.task == "outliers":
        raise ValueError("Outlier detection has no score to tune by. Use 'widemargin train'.")
    scoring = resolve_scoring(arguments.scoring)
    data = read_training_data(arguments)
    keywords = training_keywords(arguments, data)
    for name in (flag.lstrip("-") for flag in _AXES):
        if name in keywords:
            keywords[name] = [value for values in keywords[name] for value in values]
    positive = None if arguments.positive is None else _class_named(arguments.positive, data)
    study = Study(data.rows, data.targets, arguments.folds, scoring, keywords, positive=positive)
    try:
        study.run()
        search = study.conclude()
    except KeyboardInterrupt:
        _report(study.result(), arguments, data, None)
        raise
    assert search.model is not None
    model = data.stamp(search.model)
    model.save(output)
    if picture is not None:
        search.plot(picture.axes)
        picture.save()
    _report(replace(search, model=model), arguments, data, output)


def _list_of(read: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def values(text: str) -> list[Any]:
        try:
            return [read(item.strip()) for item in text.split(",") if item.strip()]
        except ValueError:
            hint = ". Put the data file before the lists" * os.path.isfile(text)
            raise ArgumentTypeError(f"{text!r} is not a list of values like 1,2,3{hint}") from None

    return values


def _classes(data: TrainingData) -> dict[str, Any]:
    """Each class's label, by its spelling in the file."""
    if not data.spellings or data.targets is None:
        return {}
    return dict(zip(data.spellings, np.unique(data.targets).tolist(), strict=True))


def _class_named(text: str, data: TrainingData) -> Any:
    """The class that --positive names, in any spelling."""
    classes = _classes(data)
    if len(classes) != 2:
        found = f"the target has {len(classes):,}" if classes else "a regression has none"
        raise ValueError(f"--positive names one of two classes, but {found}. Leave it out.")
    if (label := named_class(text, list(classes.values()))) is None:
        raise ValueError(f"--positive must be {' or '.join(map(repr, classes))}, not {text!r}.")
    return label


def _report(search: Search, arguments: Namespace, data: TrainingData, output: str | None) -> None:
    """Without an `output`, the search was interrupted."""
    n_rows = len(data.rows)
    positive = next((name for name, of in _classes(data).items() if of == search.positive), None)
    about = [] if positive is None else [f"The positive class is {positive}."]
    if arguments.json:
        facts = {"model": output, "rows": n_rows, "notes": data.notes, "positive": positive}
        say_json(facts | _facts(search))
    elif not search.ranking:
        say("Interrupted before any setting had been tried on every fold.")
    elif output is None:
        done = f"{len(search.ranking):,} of {counted(len(search.trials), 'setting')}"
        say(*_table(search, arguments.top), f"Best so far, after {done}: {spell(search.best)}")
        say(*about, "No model was saved.")
    elif not arguments.quiet:
        assert search.model is not None
        tried = f"{counted(len(search.trials), 'setting')} in {arguments.folds} folds"
        say(f"Tried {tried} of {counted(n_rows, 'row')}, in {search.seconds:.3g} s", "")
        say(*_table(search, arguments.top))
        say(f"Best: {spell(search.best)}, with {search.scoring} {search.best_score:.4g}")
        say(*about, *_edge_lines(search), "", *model_lines(search.model), "", f"Saved {output}")
        say(*[f"Wrote {arguments.plot}"] * (arguments.plot is not None))


def _edge_lines(search: Search) -> list[str]:
    return [
        f"The best {name} is on the edge of the grid, the {end} tried. "
        f"{'Lower' if end == 'lowest' else 'Higher'} values may do better."
        for name, end in search.edges.items()
    ]


def _table(search: Search, n_lines: int) -> list[str]:
    scores = search.fold_scores.reshape(len(search.trials), -1)
    rows = [
        [
            str(rank),
            *map(spell_value, search.grid.cells[cell].values()),
            f"{scores[cell].mean():#.4g}",
            f"{scores[cell].std():.2g}",
        ]
        for rank, cell in enumerate(search.ranking[:n_lines], 1)
    ]
    header = ["rank", *search.axes, search.scoring, "deviation"]
    return [*aligned([header, *rows], numbers=True), ""] if rows else []


def _facts(search: Search) -> dict[str, Any]:
    scores = search.fold_scores.reshape(len(search.trials), -1)
    facts: dict[str, Any] = {"scoring": search.scoring, "best": None, "best_score": None}
    if search.ranking:
        facts |= {"best": search.best, "best_score": search.best_score, "edges": search.edges}
    facts["cells"] = [
        {"settings": cell, "score": row.mean(), "fold_scores": row}
        for cell, row in zip(search.grid.cells, scores, strict=True)
    ]
    return facts | ({} if search.model is None else model_facts(search.model))
