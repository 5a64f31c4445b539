"""The appearance of policies in charts."""

from dispatch.report.charts.styles import assign_policy_styles


def test_assign_policy_styles_gives_each_policy_distinct_appearance():
    policies = [
        "closest",
        "mdp",
        "mdp+value",
        "mdp+demand",
        "transfer",
        *(f"own{index}" for index in range(7)),
    ]
    appearances = {
        (style.color, style.symbol, style.dash) for style in assign_policy_styles(policies).values()
    }
    assert len(appearances) == len(policies)


def test_assign_policy_styles_keeps_builtin_color_with_any_suffix_and_other_policies():
    styles = assign_policy_styles(["closest", "mdp", "mdp+value"])
    expected = assign_policy_styles(["greedy", "mdp"])["mdp"].color
    assert styles["mdp"].color == expected
    assert styles["mdp+value"].color == expected


def test_assign_policy_styles_ignores_directory_of_policy_file():
    [first_style] = assign_policy_styles(["/a/mine.py:Mine"]).values()
    [second_style] = assign_policy_styles(["/b/c/mine.py:Mine"]).values()
    assert first_style == second_style
    assert first_style.label == "mine.py:Mine"
