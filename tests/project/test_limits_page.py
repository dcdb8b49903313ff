"""Each row of docs/limits.md is held by tests. A new row must name its tests here."""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
REFUSED = "robustness/test_limits.py::test_too_much_is_refused_quickly"
BAD_FILES = "robustness/test_bad_files.py::"
STATES = "runtime/test_states.py::"
FIRST_COMPILE = STATES + "test_ctrl_c_and_a_fork_during_the_first_import_and_compile"

# By the first words of each row.
EVIDENCE = {
    "memory:": [REFUSED],
    "nodes,": [REFUSED],
    "nesting": [REFUSED, "robustness/test_limits.py::test_nesting_up_to_the_limit_runs"],
    "loops": ["control/test_onnx.py::test_loops_nest_up_to_the_limit"],
    "axes": [REFUSED],
    "parts": [REFUSED],
    "padding": [REFUSED],
    "strides": [REFUSED],
    "rows": [REFUSED],
    "pixels": [REFUSED],
    "classes": ["vision/test_labels.py::test_the_limit_holds_for_every_form"],
    "boxes": [
        "evaluation/test_metrics.py::test_only_the_best_300_boxes_count",
        "evaluation/test_metrics.py::test_crowded_scenes_with_equal_scores_equal_pycocotools",
    ],
    "an upload": [
        "inference_view/test_loader.py::test_a_model_may_take_a_quarter_of_the_memory",
        "inference_view/test_panel.py::test_uploads_of_pictures_and_labels_have_limits",
    ],
    "`ModelError`": [BAD_FILES + "test_the_main_file"],
    "`UnsupportedError`": ["robustness/test_inputs.py::test_all_unsupported_operators_are_listed_at_once"],
    "`InputError`": ["runtime/test_session.py::test_a_wrong_input_says_what_to_do"],
    "`BindingError`": [STATES + "test_a_bound_array_that_was_resized_is_refused"],
    "a Git LFS": [BAD_FILES + "test_the_weights_file", "vision/test_images.py::test_bad_images_name_their_cause"],
    "empty,": [BAD_FILES + "test_the_main_file", BAD_FILES + "test_loading_runs_no_code"],
    "a `.bin`": [
        BAD_FILES + "test_another_models_weights",
        "formats/openvino/test_reader.py::test_too_many_weights_bring_only_a_warning_if_the_user_names_them",
    ],
    "external data": [
        BAD_FILES + "test_a_link_cannot_lead_external_data_out_of_the_folder",
        BAD_FILES + "test_the_links_of_a_download_cache_work",
    ],
    "Ctrl-C in a run": ["runtime/test_session.py::test_an_interrupt_ends_a_run_early_and_the_session_goes_on"],
    "Ctrl-C in the first": [FIRST_COMPILE, STATES + "test_interrupted_work_goes_on_to_its_end"],
    "a run inside": [
        STATES + "test_a_signal_handler_cannot_disturb_the_run_that_it_interrupts",
        STATES + "test_a_callback_may_run_its_session",
    ],
    "`close()`": [
        STATES + "test_closing_in_a_signal_handler_lets_the_run_end",
        STATES + "test_closing_in_a_callback_ends_the_run",
    ],
    "a bound array": [STATES + "test_a_bound_array_that_was_resized_is_refused"],
    "a fork": [FIRST_COMPILE, "robustness/test_strain.py::test_a_fork_while_another_thread_is_in_a_run"],
    "an infinity": [
        "runtime/test_infinities.py::test_winograd_gives_way_to_the_direct_convolution",
        "runtime/test_infinities.py::test_the_other_convolutions",
    ],
    "an output that holds NaN": [
        "vision/test_pipeline.py::test_a_nan_fails_and_names_the_first_node_that_made_one",
        "cli/test_evaluate.py::test_it_fails_on_a_model_that_gives_nan",
        "cli/test_bench.py::test_a_nan_fails_and_names_its_node",
    ],
    "a write": ["files/test_writing.py::test_no_kind_of_file_is_lost_on_a_full_disk"],
    "a kernel cache": [
        "cpu/test_targets.py::test_the_cache_is_used_and_survives_damage",
        "cpu/test_targets.py::test_a_cache_that_cannot_be_written",
        "robustness/test_strain.py::test_two_processes_fill_one_cache_after_the_disk_was_full",
    ],
    "a dropped download": ["formats/test_hub.py::test_a_dropped_download_says_so_and_can_be_repeated"],
    "a call that fails": ["evaluation/test_cluster.py::test_a_call_that_fails_at_any_stage_leaves_nothing"],
    "long use": [
        "robustness/test_strain.py::test_memory_and_threads_stay_flat",
        "runtime/test_recent_plans.py::test_masks_for_many_lengths_do_not_pile_up",
    ],
    "input sizes": [
        "runtime/test_recent_plans.py::test_eight_small_plans_are_kept",
        "runtime/test_recent_plans.py::test_sizes_that_alternate_keep_their_plans_though_each_has_a_mask",
    ],
    "Linux on x86-64": ["cpu/test_targets.py::test_kernels_with_narrower_vectors"],
    "Linux on 64-bit ARM": ["robustness/test_platforms.py::test_the_kernels_compile_for_aarch64"],
    "Windows": ["cli/test_main.py::test_a_name_that_the_outputs_encoding_lacks_is_escaped"],
    "macOS": ["robustness/test_platforms.py::test_the_main_path_without_linuxs_interfaces"],
}


def test_each_row_has_evidence():
    page = (TESTS.parent / "docs/limits.md").read_text("utf-8")
    rows = re.findall(r"^\| (.*)\n(?!\|---)", page, re.MULTILINE)
    keys = [next((key for key in EVIDENCE if row.startswith(key)), row) for row in rows]
    assert keys == list(EVIDENCE)


@pytest.mark.parametrize("row", EVIDENCE)
def test_the_evidence_exists(row):
    for test in EVIDENCE[row]:
        path, name = test.split("::")
        assert f"\ndef {name}(" in (TESTS / path).read_text("utf-8"), test
