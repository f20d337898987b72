"""The update rule, put together from Optax's parts."""

import functools

import optax

from seqlabel.config.training import StepSettings
from seqlabel.model_spec import TABLE, Weights

EPSILON = 1e-7  # Keras' value, added outside the root


def make_optimizer(settings: StepSettings, total_steps: int) -> optax.GradientTransformation:
    """Equal rules are one object, so that the steps made with them share their compiled programs."""
    return _optimizer(settings, 1 if settings.schedule == "constant" else total_steps)


@functools.lru_cache(maxsize=64)
def _optimizer(settings: StepSettings, total_steps: int) -> optax.GradientTransformation:
    direction = _direction(settings, settings.momentum)
    if settings.optimizer == "adamw":
        direction = optax.chain(direction, optax.add_decayed_weights(settings.weight_decay, _is_matrix))
    if settings.sparse_updates:
        direction = optax.partition({True: _direction(settings, momentum=0), False: direction}, _is_table)
    return optax.chain(
        optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
        direction,
        optax.scale_by_learning_rate(learning_rate(settings, total_steps)),
        optax.masked(optax.scale(settings.embedding_rate), _is_table),
    )


def learning_rate(settings: StepSettings, total_steps: int) -> optax.Schedule:
    peak, warmup = settings.learning_rate, settings.warmup_steps
    falling_steps = max(1, total_steps - warmup)
    after_warmup = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, 0, falling_steps),
        "cosine": optax.cosine_decay_schedule(peak, falling_steps),
    }[settings.schedule]
    if not warmup:
        return after_warmup
    return optax.join_schedules([optax.linear_schedule(0, peak, warmup), after_warmup], [warmup])


def _is_matrix(weights: Weights) -> dict[str, bool]:
    return {name: value.ndim > 1 for name, value in weights.items()}


def _is_table(weights: Weights) -> dict[str, bool]:
    return {name: name == TABLE for name in weights}


def _direction(settings: StepSettings, momentum: float) -> optax.GradientTransformation:
    if settings.optimizer == "sgd":
        return optax.trace(momentum) if momentum else optax.identity()
    is_adam = settings.optimizer != "rmsprop"
    if is_adam and momentum:
        return optax.scale_by_adam(momentum, settings.beta2, EPSILON)
    return optax.scale_by_rms(settings.beta2, EPSILON, eps_in_sqrt=False, bias_correction=is_adam)
