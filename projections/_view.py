"""What every answer is made of. Their JSON Schemas are published, so fields may be added but never changed."""

from pydantic import BaseModel, ConfigDict


class View(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Drawn(View):
    """Its subclasses have a `__rich__`, and print as it draws them."""

    def __str__(self) -> str:
        from projections._display.inert import as_text

        return as_text(self)
