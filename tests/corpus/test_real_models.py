"""Every model of the corpus, against its runtime or against torch's stored answers."""

from support.checks import assert_shapes_hold, is_allowed
from support.corpus import each_model, feeds_from


def has_numbers(listed):
    return not listed.fields.get("shapes_only")


def our_outputs(model, feeds):
    """Some files leave their inputs unnamed."""
    return model.run(list(feeds.values()) if "" in feeds else feeds, fallback=False)


@each_model()
def test_shapes_and_results_are_right(listed):
    model = listed.load()
    for feeds, want in listed.cases():
        assert_shapes_hold(model, feeds, want)
        result = our_outputs(model, feeds)
        assert [d.message for d in result.diagnostics if d.severity == "warning"] == []
        if has_numbers(listed):
            listed.assert_close(list(result.outputs.values()), want)


@each_model(lambda listed: has_numbers(listed) and listed.folder.name != "torch")
def test_results_survive_optimizing_and_saving(listed, tmp_path):
    saved = tmp_path / f"saved{listed.path.suffix}"
    listed.load().optimize().model.save(saved)
    for feeds, want in listed.cases():
        if saved.suffix == ".circle":  # No runtime here takes Circle with dynamic shapes.
            got = list(our_outputs(listed.load(saved), feeds).outputs.values())
        else:
            got = listed.in_its_runtime(saved, feeds)
        listed.assert_close(got, want)


@each_model(lambda listed: "sweep" in listed.fields)
def test_requirements_allow_exactly_the_sizes_that_run(listed):
    sweep, facts = listed.fields["sweep"], listed.load().infer().to_dict()

    def allows(size):
        specs = {
            name: {**spec, "shape": [*spec["shape"]]} for name, spec in listed.fields["cases"][0].items()
        }
        for name, axis in sweep["axes"]:
            specs[name]["shape"][axis] = size
        return is_allowed(facts, feeds_from(specs))

    assert [size for size in range(*sweep["range"]) if allows(size)] == list(range(*sweep["valid"]))
