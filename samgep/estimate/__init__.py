"""Incidence, episode rates and hazard ratios whose intervals hold when the model is wrong."""

from samgep.estimate._analysis import Analysis
from samgep.estimate._handoff import event_times, sample_histories
from samgep.estimate._review import next_charts
from samgep.estimate._reviewed import ReviewedCharts as ReviewedCharts
from samgep.estimate._shortcuts import (
    cumulative_incidence,
    episode_rate,
    hazard_ratio,
    mean_episodes,
    rate_ratio,
)
from samgep.estimate.follow_up import implied_labels as implied_labels

__all__ = [
    "Analysis",
    "cumulative_incidence",
    "episode_rate",
    "event_times",
    "hazard_ratio",
    "mean_episodes",
    "next_charts",
    "rate_ratio",
    "sample_histories",
]
