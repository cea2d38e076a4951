import contextvars
import json
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel, Field

from reflexio_langgraph.errors import ConfigurationError, ModelError, OutageError
from reflexio_langgraph.models import Models
from reflexio_langgraph.models.providers import PROVIDERS
from reflexio_langgraph.testing import ScriptedChatModel
from tests.models.provider import TOKENS, Fault, Hang, LoopbackProvider, Says

KEY = "sk-loopback-secret"
GOOD = '{"title": "fine", "score": 0.5}'


class Grade(BaseModel):
    title: str = Field(default="", max_length=20)
    score: float = Field(default=0, ge=0, le=1)


def ask(models, **options):
    return models.ask("evaluation", "Grade this.", Grade, **options)


@pytest.fixture(
    params=[
        *("anthropic", "openai", "ChatAnthropic"),
        *("ChatOpenAI", "ChatOpenAI by tool call", "ChatOpenAI by the Responses API"),
    ]
)
def models(request, provider, monkeypatch):
    """Each real client, with a key, against the loopback provider."""
    options = {"base_url": provider.url, "api_key": KEY, "max_retries": 0}
    spec = request.param
    if spec == "ChatAnthropic":
        spec = ChatAnthropic(model="claude-sonnet-5-6", **options)
    elif spec.startswith("ChatOpenAI"):
        options["use_responses_api"] = "Responses" in spec
        options["profile"] = {"structured_output": False} if "tool" in spec else None
        spec = ChatOpenAI(model="gpt-5.4-mini", **options)
    else:
        monkeypatch.setenv(f"{spec.upper()}_API_KEY", KEY)
        monkeypatch.setenv(f"{spec.upper()}_BASE_URL", provider.url)
    models = Models(spec)
    yield models
    models.close()


def test_a_good_reply_is_returned_and_counted(models, provider):
    provider.replies, spent = [Says(GOOD, thinking="Let me see.")], []
    assert ask(models, system="Be fair.", on_tokens=spent.append) == Grade(title="fine", score=0.5)
    assert spent == [TOKENS]
    (request,) = provider.requests
    assert "Be fair." in json.dumps(request.body)
    assert "temperature" not in request.body


@pytest.mark.parametrize(
    "reply",
    [
        Says(GOOD, "cut"),
        Says('{"title": "fi', "cut"),
        Says(GOOD, "refused"),
        Says('{"title": "fi'),
        Says('{"score": 7}'),
        Says("I would rather not."),
    ],
    ids=lambda says: f"{says.ending} {says.text}",
)
def test_an_unusable_reply_is_an_error_and_still_counted(models, provider, reply):
    provider.replies, spent = [reply], []
    with pytest.raises(ModelError, match="evaluation model"):
        ask(models, on_tokens=spent.append)
    assert spent == [TOKENS]


@pytest.mark.parametrize(
    "fault",
    [
        Fault(401, f"Bad key {KEY}"),
        Fault(429),
        Fault(500),
        Fault(400, "The prompt is too long."),
        Fault(200, body="<html>A proxy</html>"),
        Fault(200, body="{}"),
    ],
    ids=lambda fault: f"{fault.status} {fault.body}",
)
def test_a_fault_is_one_request_and_an_error_without_the_key(models, provider, fault):
    provider.replies = [fault]
    with pytest.raises(ModelError) as caught:
        ask(models)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("fault", "is_outage", "wait"),
    [
        (Fault(429, headers={"Retry-After": "17"}), True, 17),
        (Fault(529, headers={"Retry-After": "soon"}), True, None),
        (Fault(503), True, None),
        (Fault(429, "Request too large for this model."), False, None),
        (Fault(400, "The prompt is too long."), False, None),
        (Fault(401), False, None),
    ],
)
def test_an_outage_is_told_from_a_call_that_can_never_work(
    models, provider, fault, is_outage, wait
):
    provider.replies = [fault]
    with pytest.raises(ModelError, match=fault.message) as caught:
        ask(models)
    assert isinstance(caught.value, OutageError) == is_outage
    assert getattr(caught.value, "retry_after", None) == wait


def test_retry_after_may_be_a_date(provider):
    provider.replies = [Fault(503, headers={"Retry-After": formatdate(time.time() + 900)})]
    with pytest.raises(OutageError) as caught:
        ask(Models(f"ollama:small@{provider.url}"))
    assert 600 < caught.value.retry_after <= 900


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_a_server_that_has_stopped_is_an_outage(name):
    with LoopbackProvider() as stopped:
        models = Models(f"{name}:small@{stopped.url}")
    with pytest.raises(OutageError):
        ask(models)


def test_an_error_that_gemini_wraps_in_a_list_names_its_cause(provider):
    provider.replies = [Fault(400, body='[{"error": {"message": "API key expired."}}]')]
    with pytest.raises(ModelError, match="API key expired"):
        ask(Models(f"gemini:flash@{provider.url}"))


def test_an_answer_that_fails_a_check_goes_back_once_with_the_reason(models, provider):
    provider.replies, spent = [GOOD, '{"title": "again", "score": 0.6}'], []
    answer = ask(models, check=lambda grade: f"{grade.score} is low.", on_tokens=spent.append)
    assert (answer.title, spent) == ("again", [TOKENS] * 2)
    body = provider.requests[1].body
    asked, answered, objected = map(str, (body.get("messages") or body["input"])[-3:])
    assert "Grade this." in asked and "fine" in answered and "0.5 is low." in objected


@pytest.mark.parametrize("second", [Says('{"title": "ag', "cut"), Fault(400, "Too long.")])
def test_the_first_answer_is_not_lost_with_an_unusable_second(models, provider, second):
    provider.replies = [GOOD, second]
    assert ask(models, check=lambda grade: "It is low.").title == "fine"


def test_an_outage_before_the_second_answer_is_raised(models, provider):
    provider.replies = [GOOD, Fault(503)]
    with pytest.raises(OutageError):
        ask(models, check=lambda grade: "It is low.")


def test_an_answer_that_passes_its_check_is_one_call():
    assert ask(Models(ScriptedChatModel([GOOD])), check=lambda grade: None).score == 0.5


def test_eight_threads_ask_at_once_and_each_gets_its_own_answer(models, provider):
    together = threading.Barrier(8, timeout=60)

    def echo(request):
        together.wait()
        return json.dumps({"title": str(request.body).partition("Number ")[2][0]})

    provider.replies = echo
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: models.ask("evaluation", f"Number {n}", Grade), range(8))
    assert "".join(answer.title for answer in answers) == "01234567"


def test_a_silent_server_times_out_and_the_next_call_works(models, provider):
    provider.replies = lambda request: Hang() if "Grade this." in str(request.body) else GOOD
    with pytest.raises(ModelError, match="Timeout") as caught:
        ask(models, timeout=0.2)
    assert not isinstance(caught.value, OutageError)
    assert models.ask("evaluation", "Again.", Grade).score == 0.5


@pytest.mark.parametrize("name", PROVIDERS)
def test_each_provider_gets_its_own_key_and_the_form_it_supports(name, provider, monkeypatch):
    for other in PROVIDERS:
        monkeypatch.setenv(f"{other.upper()}_API_KEY", f"key-of-{other}")
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", provider.url)
    provider.replies = [GOOD]
    assert ask(Models(f"{name}:small")).title == "fine"
    (request,) = provider.requests
    sent = [value for value in request.headers.values() if "key-of-" in value]
    assert [value.removeprefix("Bearer ") for value in sent] == [f"key-of-{name}"]
    form = request.body.get("response_format") or request.body.get("output_config", {}).get(
        "format"
    )
    assert (form["type"] if form else "prompt") == PROVIDERS[name].form


@pytest.mark.parametrize("name", ["anthropic", "openai", "deepseek"])
def test_a_url_in_a_name_gets_no_credential(name, provider, monkeypatch):
    for variable in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        for prefix in ("ANTHROPIC", "OPENAI", "DEEPSEEK"):
            monkeypatch.setenv(f"{prefix}_{variable}", KEY)
            monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}")
    provider.replies = [GOOD]
    ask(Models(f"{name}:small@{provider.url}"))
    assert KEY not in str(provider.requests)


@pytest.mark.parametrize("models", ["anthropic", "openai"], indirect=True)
def test_a_redirect_is_not_followed(models, provider):
    with LoopbackProvider([GOOD]) as elsewhere:
        provider.replies = [Fault(307, headers={"Location": f"{elsewhere.url}/v1/messages"})]
        with pytest.raises(ModelError):
            ask(models)
        assert elsewhere.requests == []


def test_a_strict_schema_requires_every_field(provider):
    provider.replies = [GOOD]
    ask(Models(f"openai:small@{provider.url}"))
    schema = provider.requests[0].body["response_format"]["json_schema"]["schema"]
    assert schema["required"] == list(schema["properties"]) == ["title", "score"]
    assert schema["additionalProperties"] is False
    assert "maxLength" not in str(schema)


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_refuses_a_schema_is_asked_by_prompt_from_then_on(provider, status):
    provider.replies = [Fault(status, "Bad response_format."), GOOD, GOOD]
    models = Models(f"openai:small@{provider.url}")
    assert ask(models) == models.ask("generation", "Again.", Grade)
    assert ["response_format" in each.body for each in provider.requests] == [True, False, False]
    assert '"score"' in provider.requests[-1].body["messages"][0]["content"]


def test_a_failure_with_and_without_the_schema_weakens_no_later_call(provider):
    provider.replies = [Fault(400, "Bad schema.")] * 2 + [GOOD]
    models = Models(f"openai:small@{provider.url}")
    with pytest.raises(ModelError, match="Bad schema"):
        ask(models)
    ask(models)
    assert provider.requests[-1].body["response_format"]["json_schema"]["strict"] is True


@pytest.mark.parametrize(
    ("name", "limit"), [("openai", "max_completion_tokens"), ("ollama", "max_tokens")]
)
def test_the_output_limit_has_the_name_that_the_provider_knows(provider, name, limit):
    provider.replies = [GOOD]
    ask(Models(f"{name}:small@{provider.url}"), max_tokens=50)
    assert {k: v for k, v in provider.requests[0].body.items() if "max_" in k} == {limit: 50}


@pytest.mark.parametrize(
    ("first", "temperatures"),
    [
        ([GOOD], [0, 0]),
        ([Fault(400, "Unsupported value: 'temperature'."), GOOD], [0, None, None]),
        ([Says("<think>Let me", "cut"), GOOD], [0, None, None]),
    ],
)
def test_a_server_of_ones_own_is_asked_at_temperature_0_unless_it_refuses_or_thinks(
    provider, first, temperatures
):
    provider.replies = [*first, GOOD]
    models = Models(f"openai:small@{provider.url}")
    assert ask(models) == ask(models)
    assert [request.body.get("temperature") for request in provider.requests] == temperatures


def thinks_for(tokens, thinking="First,"):
    def reply(request):
        enough = request.body["max_tokens"] > tokens
        return Says(GOOD if enough else "", "done" if enough else "cut", thinking)

    return reply


def limits(provider):
    return [request.body["max_tokens"] for request in provider.requests]


@pytest.mark.parametrize("thinking", ["First,", None], ids=["shown", "hidden"])
@pytest.mark.parametrize("name", ["anthropic", "ollama"])
def test_a_model_gets_as_much_room_as_its_thinking_needs(provider, name, thinking):
    provider.replies, spent = thinks_for(10_000, thinking), []
    models = Models(f"{name}:small@{provider.url}")
    assert ask(models, max_tokens=50, on_tokens=spent.append).score == 0.5
    assert spent == [TOKENS] * len(provider.requests)
    ask(models, max_tokens=50)
    assert limits(provider) == [50, 4146, 16_434, 16_434][name == "anthropic" :]


def test_a_model_that_never_stops_thinking_is_given_up_on(provider):
    provider.replies = thinks_for(10**9)
    with pytest.raises(ModelError, match="cut off"):
        ask(Models(f"ollama:small@{provider.url}"), max_tokens=50)
    assert limits(provider) == [50, 4146, 16_434, 49_202]


def test_a_limit_that_the_server_refuses_is_not_kept(provider):
    provider.replies = [Says("", "cut"), Fault(400, "max_tokens is too large."), GOOD]
    models = Models(f"ollama:small@{provider.url}")
    with pytest.raises(ModelError, match="too large"):
        ask(models, max_tokens=50)
    ask(models, max_tokens=50)
    assert limits(provider) == [50, 4146, 50]


def test_the_fixed_part_of_a_prompt_comes_first_so_that_it_is_cached(models, provider):
    provider.replies = [GOOD, GOOD]
    for prompt in ("One.", "Two."):
        models.ask("evaluation", prompt, Grade, system="Be fair.")
    one, two = (request.body for request in provider.requests)
    *fixed, last = one.get("messages") or one["input"]
    assert "One." in str(last) and "Be fair." not in str(last)
    assert fixed == (two.get("messages") or two["input"])[:-1]
    if "system" in one:
        assert one["system"] == two["system"]
        assert one["system"][-1]["cache_control"] == {"type": "ephemeral"}


def test_a_chat_model_whose_server_refuses_a_forced_tool_is_asked_plainly(provider):
    provider.replies = [Fault(400, "tool_choice is not supported."), GOOD]
    options = {"base_url": provider.url, "api_key": KEY, "profile": {"structured_output": False}}
    assert ask(Models(ChatOpenAI(model="small", **options))).score == 0.5
    assert "tools" not in provider.requests[1].body


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        f"Here it is:\n```json\n{GOOD}\n```",
        f'<think>Perhaps {{"score": 1}}?</think>\n{GOOD}',
        '{"title": "a\n```b```", "score": 0.5}',
        f"Sure! Here is the grade: {GOOD} Let me know if that helps.",
        f'In the form {{"score": ...}}, for the set {{a, b}} and not {{}}, 5" wide:\n{GOOD}',
        f"{GOOD}\n\nAgain, in a fence:\n```\n{GOOD}\n```",
        f'Perhaps {{"score": 1}}?</think>{GOOD}',
        '{"title": "} \\" {</think>", "score": 0.5}.',
    ],
)
def test_a_model_with_no_tools_may_answer_in_text(text):
    spent = []
    assert ask(Models(FakeListChatModel(responses=[text])), on_tokens=spent.append).score == 0.5
    assert spent[0] > 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"error": "overloaded"}',
        '{"score": NaN}',
        f'Either {GOOD} or {{"score": 1}}.',
        f'Here: {{"parts": [{GOOD}, ',
        f'Here: {{"parts": oops, "best": {GOOD}}}',
        'Use {} or {"score": 7}.',
        '{"a":' * 100_000,
        f"<think>{GOOD}",
        "[" * 100_000,
    ],
    ids=lambda text: text[:24],
)
def test_text_that_is_not_one_answer_is_never_repaired(text):
    with pytest.raises(ModelError, match="no usable reply"):
        ask(Models(FakeListChatModel(responses=[text])))


def test_a_wrapped_chat_model_may_answer_by_tool_call():
    call = AIMessage("", tool_calls=[{"name": "Grade", "args": {"score": 1}, "id": "1"}])
    assert ask(Models(ScriptedChatModel([call]).bind(stop=["x"]).with_retry())).score == 1


def test_a_chat_model_with_no_timeout_of_its_own_is_not_waited_for():
    release = threading.Event()
    models = Models(ScriptedChatModel(lambda messages: release.wait() and GOOD), timeout=0.05)
    with pytest.raises(ModelError, match=r"no reply within 0\.05 s"):
        ask(models)
    release.set()


def test_a_call_sees_nothing_of_its_callers_context():
    seen = contextvars.ContextVar("seen", default="nothing")
    seen.set("the caller")
    model = ScriptedChatModel(lambda messages: json.dumps({"title": seen.get()}))
    assert ask(Models(model)).title == "nothing"


async def test_a_call_from_a_node_shows_in_no_stream():
    models = Models(ScriptedChatModel(lambda messages: GOOD))

    def node(state):
        return {"messages": [AIMessage(f"scored {ask(models).score}")]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    streamed = graph.stream({"messages": ["hi"]}, stream_mode="messages")
    assert [message.text for message, _ in streamed] == ["scored 0.5"]
    events = [event["event"] async for event in graph.astream_events({"messages": ["hi"]})]
    assert events and not any("chat_model" in event for event in events)


def test_asking_a_role_that_is_off_is_a_mistake():
    with pytest.raises(ConfigurationError, match="evaluation"):
        ask(Models())
