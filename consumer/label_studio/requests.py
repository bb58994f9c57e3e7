"""The parts of Label Studio's requests that we read. The rest, with its access token, is dropped unread."""

from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

MAX_BODY_BYTES = 32_000_000
MAX_TASKS = 20_000


class Setup(BaseModel):
    label_config: str = Field(alias="schema")


class Guess(BaseModel):
    model_version: str | None = None
    score: float | None = None
    result: Any = None


class Task(BaseModel):
    id: int | None = None
    data: dict[str, Any]
    predictions: list[Guess | int] = []


class Predict(BaseModel):
    tasks: list[Task] = Field(max_length=MAX_TASKS, fail_fast=True)
    label_config: str


class Numbered(BaseModel):
    id: int = Field(ge=0, lt=1 << 63)


class User(Numbered):
    email: str | None = None


class Annotation(Numbered):
    result: list[dict[str, Any]] | None = Field(None, fail_fast=True)
    was_cancelled: bool | None = None
    ground_truth: bool | None = None
    updated_at: AwareDatetime | None = None
    completed_by: int | User | None = None
    updated_by: int | User | None = None
    parent_prediction: int | None = None
    lead_time: float | None = None


class AnnotatedTask(Numbered):
    data: dict[str, Any]


class Project(BaseModel):
    id: int | None = None
    created_at: str | None = None
    label_config: str | None = None

    @property
    def name(self) -> str:
        """Another installation gives the same numbers to other projects, tasks and annotations."""
        return f"{self.id} {self.created_at}"


class Webhook(BaseModel):
    action: str
    project: Project = Project()
    annotation: Annotation | list[Annotation] | None = None
    task: AnnotatedTask | list[AnnotatedTask] | None = None
    annotations: list[Numbered] = Field([], fail_fast=True)
    tasks: list[Numbered] = Field([], fail_fast=True)
