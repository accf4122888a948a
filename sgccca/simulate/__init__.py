"""Seeded synthetic recordings: people who walk about in front of pinhole cameras."""

from sgccca.simulate.conditions import Conditions
from sgccca.simulate.perturb import Perturbation, spoil
from sgccca.simulate.simulation import Simulation, simulate, simulate_with_truth

__all__ = ["Conditions", "Perturbation", "Simulation", "simulate", "simulate_with_truth", "spoil"]
