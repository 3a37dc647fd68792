"""How much work every recipe puts into tightness."""

from wmdp_engine.trusted.documents.recipe import Resolution

RESOLUTION = Resolution(
    few_values=1024,
    tail_reach=4.0,
    mean_cuts=1000,
    boxes=2**23,
    difference_boxes=10**6,
    slope_boxes=2**14,
    slope_pieces=64,
    coupled_outcomes=4 * 10**7,
    coupled_successors=256,
    joint_entries=10**6,
    closed_form_comparisons=2 * 10**6,
    planned_comparisons=2 * 10**4,
    ball_slopes=[0.85, 0.7, 0.55, 0.4, 0.25, 0.12, 0.05, 0.01],
    binned_ball_slopes=[2.0, 1.3, 1.0, 0.7, 0.45, 0.25, 0.12, 0.05, 0.02],
)
