"""A W&B workspace for runs logged with `logger=wandb`.

`python -m isp.report.dashboard ENTITY` saves it to your account. Nothing else here sends anything.
"""

import argparse
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wandb_workspaces.workspaces import Workspace

GROUPS = ("by.scenes", "by.test_snr", "by.method")  # seeds are averaged within each
SCORES = {"mse": "MSE", "ssim": "SSIM"}


def workspace(entity: str, project: str = "isp") -> "Workspace":
    """The dashboard, not yet saved."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read at import
    import wandb_workspaces.reports.v2 as wr
    import wandb_workspaces.workspaces as ws

    panels: dict[str, list] = {
        "Scores": [
            wr.BarPlot(title=f"{name}, {statistic}", metrics=[f"test/{key}_{statistic}"])
            for key, name in SCORES.items()
            for statistic in ("mean", "median", "std")
        ],
        "Against the test SNR": [
            wr.LinePlot(
                title=f"Mean {name}", x="test/snr", y=[f"test/{key}_mean", f"bp/{key}_mean"]
            )
            for key, name in SCORES.items()
        ],
        "Scenes": [
            wr.MediaBrowser(title="Reconstructions", media_keys=["test/examples"]),
            wr.WeavePanelSummaryTable(table_name="test/scenes"),
        ],
        "Training": [
            wr.LinePlot(title=title, x="epoch", y=[key], log_y=True)
            for key, title in {
                "train/loss": "Objective",
                "val/mse": "Validation MSE",
                "train/contrast": "Contrast term",
                "train/physics": "Physics term",
                "train/beta": "Beta",
                "train/lr": "Learning rate",
            }.items()
        ],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="Inverse scattering",
        sections=[ws.Section(name=name, panels=own, is_open=True) for name, own in panels.items()],
        settings=ws.WorkspaceSettings(max_runs=50),
        runset_settings=ws.RunsetSettings(groupby=[ws.Config(field) for field in GROUPS]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m isp.report.dashboard", description="Save isp's dashboard to your W&B account."
    )
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("--project", default="isp")
    arguments = parser.parse_args()
    try:
        dashboard = workspace(arguments.entity, arguments.project)
    except ImportError as error:
        sys.exit(f"error: {error}. Install the extra `dashboard`: pip install wandb-workspaces")
    import wandb

    try:
        print(dashboard.save().url)
    except wandb.Error as error:
        sys.exit(f"error: W&B did not save the dashboard: {error}")


if __name__ == "__main__":
    main()
