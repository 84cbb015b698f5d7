"""The coordinates in which a fit sees a built-in kernel."""

from __future__ import annotations

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, stack
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.settings import Settings
from widemargin.engine.gram.grams import FeatureGram, Gram
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import totals
from widemargin.model.hyperplanes import Hyperplanes, too_many_weights

from .machines import MachineTable

_SMALL_OFFSET = 100  # times a centred row's length: it costs a kernel value four digits


class FitCoordinates:
    """The centre and scale that suit the rows of `source`. It keeps no rows, so `gram` can put
    other rows in the same coordinates."""

    def __init__(
        self, source: SourceRows, kernel: Kernel, scaling: Scaling | None, settings: Settings
    ) -> None:
        self._name = kernel.name
        # Where the coefficients sum to zero, moving the origin changes only a linear model's
        # intercept. The origin can then float to the centre of the rows.
        floating = (
            self._name == "linear" and settings.bias == "free" and settings.task != "outliers"
        )
        self.transform = source.transform(kernel, scaling, floating)
        self._used, self._n_features = source.used, source.n_features
        # Where the centre lies in the kernel's own coordinates.
        self._centre = source.transform(kernel, scaling).lift if floating else self.transform.lift

    def gram(self, source: SourceRows, team: Team) -> FeatureGram:
        rows = source.rows(self.transform, team)
        if self._name != "linear":
            return FeatureGram(rows)
        assert self.transform.lift is not None
        return LinearGram(rows, self.transform.lift)

    def variation(self, gram: FeatureGram) -> float:
        """A typical size of the kernel's variation."""
        if gram.uneven:
            return max(gram.usual_square, 1e-100)
        return gram.rounding(True).variation()

    def linear_model(
        self, gram: Gram, table: MachineTable, sparse: bool
    ) -> tuple[Hyperplanes | None, Array]:
        """The weights of a linear kernel's machines, whose rows are those of `gram`, and the
        intercepts for rows that are not centred.

        Many classes of wide rows have far more weights than the rows have entries. There the
        weights are left out, provided that the coefficients can stand for them.
        """
        assert isinstance(gram, LinearGram) and self._centre is not None
        centre, rows, intercepts = self._centre, gram.rows, table.intercept.copy()
        if too_many_weights(len(table), rows) and self._coefficients_serve(gram, table):
            shifts = rows.project(np.arange(rows.n_rows), (centre - gram.lift)[None], Team())[0]
            for part, starts, terms, coef in table.in_parts(0):
                intercepts[part] -= totals(coef * shifts[terms], starts)
            return None, intercepts

        lines, at_centre = [], intercepts.copy()
        for part, starts, terms, coef in table.in_parts(rows.n_features):
            weights = gram.weights(terms, coef, starts, Team())
            for k, index in enumerate(range(part.start, part.stop) if table.remarks else ()):
                if (own := table.primal_weights(index)) is not None:
                    weights[k] = own
            # The machine's kernel is taken about the centre less `gram.lift`.
            at_centre[part] += (weights * gram.lift).sum(axis=1)
            intercepts[part] -= (weights * (centre - gram.lift)).sum(axis=1)
            lines.append(self._in_input_columns(weights * self.transform.scale, sparse))
        centre_row = self._in_input_columns(self.transform.centre[None].copy(), sparse)
        return Hyperplanes(stack(lines), centre_row, at_centre), intercepts

    def _coefficients_serve(self, gram: Gram, table: MachineTable) -> bool:
        """Whether sums over the support vectors, which are not centred, would keep their digits."""
        assert self._centre is not None
        if gram.uneven or any(remark.weights is not None for remark in table.remarks.values()):
            return False
        return bool(np.square(self._centre).sum() <= _SMALL_OFFSET**2 * gram.usual_square)

    def _in_input_columns(self, values: Array, sparse: bool) -> Matrix:
        """Rows that have a value for each column in use, in the columns of the input."""
        if not sparse:
            return values
        rows = Csr.from_dense(values)
        indices = rows.indices if self._used is None else self._used[rows.indices]
        return Csr(rows.data, indices, rows.indptr, (len(values), self._n_features))
