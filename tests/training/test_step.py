import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.metrics import log_loss

import seqlabel
from seqlabel.config.training import StepSettings
from seqlabel.inference.forward import probabilities_of
from seqlabel.training.adversarial import with_adversary
from seqlabel.training.loss import Batch, count_correct, cross_entropy
from seqlabel.training.optimizer import learning_rate, make_optimizer


@pytest.mark.parametrize("outputs", [1, 4])
def test_the_loss_is_a_weighted_mean_over_the_real_rows(outputs):
    random = np.random.default_rng(0)
    logits, targets = random.normal(size=(8, outputs)).astype("f4"), np.arange(8) % max(outputs, 2)
    weights = np.array([1, 2, 1, 2, 3, 0, 0, 0], "f4")
    batch, probabilities = Batch(None, targets, weights), probabilities_of(logits, False)[:5]
    expected = log_loss(targets[:5], probabilities, sample_weight=weights[:5], normalize=False) / 5
    assert cross_entropy(jnp.asarray(logits), batch, 0.0) == pytest.approx(expected, rel=1e-5)
    assert count_correct(jnp.asarray(logits), batch) == (probabilities.argmax(1) == targets[:5]).sum()


def by_hand(name, w, gradients, rate=0.1, b1=0.9, b2=0.98, decay=0.5):
    m = v = 0
    for t, g in enumerate(gradients, 1):
        m, v = b1 * m + (1 if name == "sgd" else 1 - b1) * g, b2 * v + (1 - b2) * g**2
        adam = m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + 1e-7)
        w = (
            w
            - rate
            * {"sgd": m, "adam": adam, "adamw": adam + decay * w, "rmsprop": g / (np.sqrt(v) + 1e-7)}[name]
        )
    return w


@pytest.mark.parametrize("name", ["adam", "adamw", "rmsprop", "sgd"])
def test_optimizers_follow_their_equations(name):
    # Gradients this small show on which side of the root epsilon stands.
    start, *gradients = np.random.default_rng(0).normal(size=(4, 2, 2)).astype("f4") * 1e-5
    settings = StepSettings(name, 0.1, embedding_rate=0.25, weight_decay=0.5, clip=0, sparse_updates=False)
    optimizer, weights = make_optimizer(settings, 3), {"w": start, "embedding.table": start}
    state = optimizer.init(weights)
    for gradient in gradients:
        updates, state = jax.jit(optimizer.update)(dict.fromkeys(weights, gradient), state, weights)
        weights = optax.apply_updates(weights, updates)
    np.testing.assert_allclose(weights["w"], by_hand(name, start, gradients), rtol=1e-4)
    np.testing.assert_allclose(weights["embedding.table"], by_hand(name, start, gradients, 0.025), rtol=1e-4)


def test_clipping_bounds_the_whole_gradient():
    optimizer = make_optimizer(StepSettings("sgd", 1.0, momentum=0, clip=1), 1)
    gradient = {"a": jnp.array([3.0]), "b": jnp.array([4.0])}
    updates, _ = optimizer.update(gradient, optimizer.init(gradient))
    assert [float(updates[name][0]) for name in "ab"] == pytest.approx([-0.6, -0.8])


@pytest.mark.parametrize(
    ("schedule", "rates"), [("constant", [1, 1]), ("linear", [0.75, 0]), ("cosine", [0.8536, 0])]
)
def test_schedules_warm_up_and_end_with_the_last_step(schedule, rates):
    rate = learning_rate(StepSettings(learning_rate=1.0, schedule=schedule, warmup_steps=10), 110)
    assert [float(rate(step)) for step in (5, 10, 35, 110)] == pytest.approx([0.5, 1, *rates], abs=1e-4)


def test_the_adversary_moves_each_text_uphill_by_a_share_of_its_norm():
    clean = jnp.array([[[3.0, 4.0], [6.0, 8.0]], [[0.0, 0.0], [9.0, 9.0]]])
    mask = jnp.array([[True, True], [True, False]])

    def loss_of(weights, nudge):
        return (weights["w"] * (clean + nudge)[0]).sum(), jnp.zeros(1)

    (loss, _), gradient = with_adversary(
        loss_of, {"w": jnp.array([[0.0, -2.0], [0.1, 0.0]])}, clean, mask, 0.2
    )
    assert loss == pytest.approx(-7.4)
    nudges = np.array([[0, -1], [2, 0]])  # a fifth of 5 and of 10
    np.testing.assert_allclose(gradient["w"], clean[0] + nudges / 2, rtol=1e-6)


def test_sparse_updates_equal_a_sweep_of_the_whole_table(reviews, tiny):
    texts, labels = reviews()
    texts = [f"{text} rare{row % 40}" for row, text in enumerate(texts)]
    settings = tiny | {"momentum": 0, "beta2": 0.8, "char_ngrams": 300, "epochs": 2, "learning_rate": 0.01}
    sparse, dense = (
        seqlabel.fit(texts, labels, sparse_updates=flag, **settings).members[0].weights
        for flag in (True, False)
    )
    for name in dense:
        np.testing.assert_allclose(sparse[name], dense[name], atol=2e-4, err_msg=name)
