"""What is fitted on validation rows after the last epoch: temperatures, the blend's weight and thresholds."""

import logging

from seqlabel.inference.fold_model import Calibration
from seqlabel.objectives.base import Objective, Outputs, Targets

log = logging.getLogger(__name__)


def calibrate(
    found: Calibration, objective: Objective, outputs: dict[str, Outputs], targets: Targets, temperature: bool
) -> None:
    """Fill in `found` for the outputs of "network", "linear" or both."""
    is_blend = len(outputs) == 2
    if temperature and "network" in outputs:
        found.temperature = objective.fit_temperature(outputs["network"], targets)
    if (temperature or is_blend) and "linear" in outputs:
        found.linear_temperature = objective.fit_temperature(outputs["linear"], targets)
    if is_blend:
        network, linear = found.predictions(objective, outputs).values()
        found.network_weight = objective.fit_blend(network, linear, targets)
        log.info(f"The blend gives the network a weight of {found.network_weight:.2f}.")
    for name, predictions in found.predictions(objective, outputs).items():
        if thresholds := objective.fit_thresholds(predictions, targets):
            found.thresholds[name] = thresholds
