from typing import Literal

import pytest
from pydantic import BaseModel, ValidationError

from seedrace.config.validation_errors import first_problem


class Params(BaseModel):
    shape: str = ""
    norm: Literal["None", "batch"] = "batch"


@pytest.mark.parametrize(("key", "value"), [("shape", None), ("shape", [64, 64]), ("norm", None)])
def test_text_that_was_read_as_null_or_a_list_is_refused_with_its_spelling(key, value):
    with pytest.raises(ValidationError) as raised:
        Params.model_validate({key: value})
    named, problem = first_problem(raised.value, Params)
    assert (named, "in quotes" in problem) == (key, True)
