"""The tests that every dialect must pass. A module imports them, and has its own `database`."""

# ruff: noqa: F401
import pytest

from tests.export.test_fitted import test_one_row_gives_valid_exports
from tests.export.test_reading import (
    test_a_files_markers_are_missing,
    test_sql_matches_text_as_predict_does,
    test_the_decision_threshold_ships,
)
from tests.export.test_sql import (
    test_categories_and_labels_stay_text,
    test_columns_can_be_renamed_and_an_absent_one_is_an_error,
    test_equals_the_model_on_every_row,
    test_labels_keep_their_type,
    test_nan_is_missing,
    test_tests_are_joined_past_the_nesting_limit,
)
from tests.model.test_finish import (
    CASES,
    Case,
    test_a_classifier_may_have_leaves_of_one_score,
    test_a_threshold_applies_to_the_positive_class,
    test_sql,
    test_sql_does_not_fail_outside_a_functions_domain,
)


@pytest.fixture(scope="module", params=[name for name in CASES if name != "many-classes"])
def case(request):
    """A model with a finish. The one of 120 classes takes too long to parse."""
    return Case(request.param)
