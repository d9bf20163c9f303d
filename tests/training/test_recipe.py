import pytest

from rasod_ros import Detector
from rasod_ros.errors import SettingsError
from rasod_ros.training.recipe import LossSettings, load_recipe
from rasod_ros.utils.resources import get_resource_path


@pytest.mark.parametrize(
    "path", sorted(get_resource_path("config/recipes").iterdir()), ids=lambda path: path.stem
)
def test_every_bundled_recipe_loads_by_name(path):
    assert load_recipe(path.stem, data=["mine"]).data[0].path == "mine"


def test_the_paper_recipe_matches_the_published_protocol():
    recipe = load_recipe("paper")
    assert (recipe.epochs, recipe.preprocessing.size, recipe.optimiser.rate) == (100, 352, 5e-5)
    assert recipe.network.frozen
    assert recipe.loss == LossSettings(bce=1, iou=1, streams=1, sum=0, edges=0, gates=0)


@pytest.mark.parametrize("name", ["lite", "finetune"])
def test_the_lite_recipes_match_the_bundled_model(name):
    recipe, info = load_recipe(name, data=["mine"]), Detector().info
    assert (recipe.network, recipe.preprocessing) == (info.architecture, info.preprocessing)


def test_overrides_set_nested_keys():
    recipe = load_recipe("paper", overrides=["network.experts=5", "optimiser.rate=1e-4"])
    assert (recipe.network.experts, recipe.optimiser.rate) == (5, 1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(tmp_path, encoding):
    path = tmp_path / "recipe.yaml"
    text = get_resource_path("config/recipes/lite.yaml").read_text()
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_recipe(str(path)) == load_recipe("lite")


@pytest.mark.parametrize(
    ("name", "override", "expected_message"),
    [
        ("papr", "seed=1", "did you mean 'paper'"),
        ("paper", "optimiser.rat=1", "did you mean 'optimiser.rate'"),
        ("paper", "network.preset=light", "did you mean 'lite'"),
        ("paper", "network.experts=6", r"<= 5.*network\.experts"),
        ("paper", "epochs", "expected KEY=VALUE"),
        ("finetune", "seed=1", "add --data"),
        ("absent.yaml", "seed=1", "cannot read absent.yaml"),
    ],
)
def test_an_invalid_recipe_error_names_the_cause(name, override, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        load_recipe(name, overrides=[override])
