"""Training a strip weight alone, which is a convex problem, to its optimum."""

import contextlib
import dataclasses
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from persunravel import functional
from persunravel._runtime.checks import check_scale
from persunravel._runtime.devices import widest
from persunravel._solvers.images import Penalty
from persunravel._solvers.labels import MOST_SAMPLES, Labels
from persunravel._solvers.modes import default_modes
from persunravel._solvers.strip import MOST_PASSES, TOLERANCE, Evaluation, RoundedHinge, StripSolver
from persunravel.functional import DEFAULT_RANGE
from persunravel.functional._batch import Range
from persunravel.functional._svm import class_pairs
from persunravel.nn import HilbertDual
from persunravel.training._batches import labelled, narrowed
from persunravel.training._classifier import Inputs, StripClassifier, hits
from persunravel.training._run import Run, Sums, sketch
from persunravel.training._splits import saved_rescale


class ConvexTraining(StripClassifier):
    """All that a `StripLogisticRegression` does.

    An epoch adds up the gradients of its minibatches, over all processes, and the next one opens
    with a step of the `StripSolver`. So the optimum depends neither on the batches nor on the
    processes.
    """

    #: What `fit` runs, from the package that the public class is for.
    _trainer_class: ClassVar[type]
    _data_class: ClassVar[type]

    def __init__(
        self,
        *,
        degrees: int,
        pixel_columns: int = 32,
        classes: int = 2,
        energy: float | None = None,
        variational: float | None = None,
        padding: int = 1,
        range_intervals: Range = DEFAULT_RANGE,
        channels: int | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        super().__init__(
            degrees=degrees,
            pixel_columns=pixel_columns,
            classes=classes,
            energy=energy,
            variational=variational,
            padding=padding,
            range_intervals=range_intervals,
            channels=channels,
        )
        self.automatic_optimization = False
        self.linear.to(widest(self._place))
        self.tolerance = check_scale(tolerance, "tolerance")
        self.hparams.update(tolerance=self.tolerance)

    @classmethod
    def from_dual(cls, dual: HilbertDual, *, pixel_columns: int = 32, **settings: Any) -> Self:
        """Start from an imported SVM, whose class i becomes the label i.

        With many classes, the score of class i is Σ_j f_ij / classes, over its contests f_ij.

        Args:
            dual: The result of `HilbertDual.from_svm` for a classifier.
            pixel_columns: The number of pixels across the range.
            settings: Any of `energy`, `variational`, `padding` and `tolerance`. The SVM fixes the rest.
        """
        if dual.classes is None:
            raise ValueError("This SVM is a regression. Start from an SVC or a NuSVC.")
        classes = len(dual.classes)
        pairs = dual.to_linear(pixel_columns=pixel_columns, padding=settings.pop("padding", 1))
        model = cls(**pairs.settings(), classes=classes, **settings).to(pairs.weight.device)
        state = pairs.state_dict()
        if classes > 2:
            first, second = torch.tensor(class_pairs(classes)).T
            signs = torch.eye(classes)[:, first] - torch.eye(classes)[:, second]
            for name in ("weight", "bias"):
                state[name] = torch.tensordot(signs.to(pairs.weight) / classes, state[name], 1)
        model.linear.load_state_dict(state)
        return model

    def set_penalties(self, energy: float | None, variational: float | None) -> None:
        """Change the two penalties for the next fit. The weight stays, as its start."""
        super().set_penalties(energy, variational)
        self.converged = False

    @default_modes()
    def choose_penalties(self, x: Inputs, labels: Any) -> Self:
        """Set the penalties with the least Brier score in five-fold validation on a training set.

        It validates a logistic regression on at most 4,000 samples, whose bitmaps it holds in memory.

        Args:
            x: Rescaled diagrams, or their bitmaps.
            labels: A class index for each sample.
        """
        x, labels = labelled(x, labels)
        indices = self._checked_labels(labels, len(x)).cpu()
        self(narrowed(x[:1], self._place).to(self._place))  # Its errors name what does not fit.
        rows = torch.arange(len(x))
        if len(x) > MOST_SAMPLES:
            rows = Labels.unweighted(indices, self.classes).thinned()
        samples = sketch(self.linear, self.classes, [(x[rows].to("cpu"), indices[rows])], len(x))
        self.set_penalties(*samples.choose_penalty(samples.spread()))
        return self

    def fit(self, x: Inputs, labels: Any, **trainer: Any) -> Self:
        """Train to convergence where the model lies, with a `Trainer` that writes nothing.

        Args:
            x: Rescaled diagrams, or their bitmaps.
            labels: A class index for each sample.
            trainer: Further arguments of that `Trainer`.
        """
        if self.energy is None:
            self.choose_penalties(x, labels)
        home = self._place
        device = _for_training(home)
        options = {
            "accelerator": device.type,
            "devices": [device.index] if device.index else 1,
            "max_epochs": MOST_PASSES,
            "logger": False,
            "enable_checkpointing": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
        }
        data = self._data_class(labelled(x, labels))
        with _quiet():
            self._trainer_class(**options | trainer).fit(self, data)
        return self.to(home)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """A step of size 1, since the solver hands it whole steps in the place of gradients."""
        # This is the first hook after the Trainer has placed the model.
        self.to(_for_training(self._place)).linear.double()
        return torch.optim.SGD(self.parameters(), lr=1.0)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A resumed run keeps the penalties that its first part chose."""
        if self.energy is None:
            saved = checkpoint["hyper_parameters"]
            self.set_penalties(saved["energy"], saved["variational"])
        # In release 0.1 the layer's settings were a dictionary, and only the data module knew the map.
        settings = checkpoint["state_dict"]["linear._extra_state"]
        if isinstance(settings, dict) and (data := checkpoint.get("DiagramDataModule")):
            settings["rescaling"] = dataclasses.asdict(saved_rescale(data).rescaling)

    def on_train_start(self) -> None:
        self.converged = False
        self._run = Run(self.linear, self._stand_in())

    def training_step(self, batch: tuple[Inputs, Tensor], batch_idx: int) -> None:
        run = self._run
        if run.sums is None:
            self._move_to(self._point() if run.solver is None else run.solver.point)
        x, labels = labelled(*batch)
        labels = self._checked_labels(labels, len(x))
        scores = self(batch[0])
        self._remember_map(batch[0])
        run.keep(x, labels)
        losses = self.loss(scores, labels)
        smooth = (losses if run.hinge is None else run.hinge(scores, labels)).sum()
        gradients = torch.autograd.grad(smooth, list(self.parameters()), materialize_grads=True)
        run.add(Sums.of(hits(scores, labels), losses, smooth, gradients))

    def on_train_epoch_end(self) -> None:
        run = self._run
        own = run.sums or Sums.zeros(self._point())
        run.sums = None
        sums = Sums(self.trainer.strategy.reduce(own.flat, reduce_op="sum").cpu())
        if not sums.samples:  # Training was resumed at the end of this epoch.
            return
        accuracy, evaluation = sums.means()
        if not math.isfinite(evaluation.loss):
            raise ValueError(f"The loss is {evaluation.loss}. Look for NaN or ∞ in the bitmaps.")
        self._step(sums.samples, evaluation)
        metrics = {
            "train_loss": evaluation.loss,
            "train_accuracy": accuracy,
            "objective": evaluation.loss + self.penalty().item(),
        }
        self.log_dict(metrics, prog_bar=True, sync_dist=True)

    def on_train_end(self) -> None:
        solver = self._run.solver
        del self._run
        if solver is None:
            return
        self._move_to(solver.best)
        if not self.converged:
            warnings.warn(
                f"Training stopped after {self.current_epoch} epochs, before it converged. "
                "Raise max_epochs or the penalties, and let each epoch see the same samples.",
                stacklevel=1,
            )

    def _stand_in(self) -> RoundedHinge | None:
        """What the solver minimises in the place of a `loss` that has a kink."""
        return None

    @default_modes()
    def _step(self, samples: int, evaluation: Evaluation) -> None:
        """Find the next epoch's point, or end the training."""
        run = self._run
        if samples < run.samples:  # The epoch was cut short.
            return
        if run.solver is None:
            run.solver = self._start_solver(samples)
        if samples > run.samples:  # So was the last one, if there was one.
            run.samples = samples
            run.solver.forget_value()
        run.solver.step(evaluation)
        if run.solver.finished:
            self.converged = run.solver.converged
            self.trainer.should_stop = True

    def _start_solver(self, samples: int) -> StripSolver:
        """All processes use the first one's sketch, so that they take the same steps."""
        run = self._run
        kept = self.trainer.strategy.broadcast(run.kept)
        run.kept = []
        solver = StripSolver(
            sketch(self.linear, self.classes, kept, samples),
            self._point().cpu(),
            Penalty.given(self.energy, self.variational),
            hinge=run.hinge,
            tolerance=self.tolerance,
        )
        self.set_penalties(*solver.penalty)
        return solver

    def _point(self) -> Tensor:
        return parameters_to_vector(self.parameters()).detach()

    def _move_to(self, point: Tensor) -> None:
        """Move through the optimizer, whose steps Lightning counts for its checkpoints."""
        step = self._point() - point.to(self._place)
        if self.trainer.scaler is not None:  # Under "16-mixed", Lightning divides by its scale.
            step = self.trainer.scaler.scale(step)
        parts = step.split([parameter.numel() for parameter in self.parameters()])
        for parameter, part in zip(self.parameters(), parts, strict=True):
            parameter.grad = part.view_as(parameter)
        optimizer: Any = self.optimizers()
        optimizer.step()
        optimizer.zero_grad()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Every move of a module ends here. The weight takes the widest type of its new device."""
        source = self.linear.weight.device
        target = fn(torch.empty(0, dtype=torch.float32, device=source)).device
        apply: Callable[..., Any] = super()._apply
        if widest(source) == widest(target):
            return apply(fn, recurse)
        return apply(lambda tensor: fn(tensor.float()).to(widest(target)), recurse)


class HingeTraining(ConvexTraining):
    """All that a `StripSVM` does."""

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's hinge loss."""
        return functional.hinge_loss(scores, labels)

    def _stand_in(self) -> RoundedHinge:
        return RoundedHinge()


def _for_training(device: torch.device) -> torch.device:
    """The line search compares losses that float32 cannot tell apart, so it needs float64."""
    return device if widest(device) == torch.float64 else torch.device("cpu")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Lightning's banners and hints, which go to the logger of the last package loaded."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for package in ("pytorch_lightning", "lightning.pytorch"):
            warnings.filterwarnings("ignore", module=package)
            logger = logging.getLogger(f"{package}.utilities.rank_zero")
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield
