import json
import signal
import subprocess
import sys
from pathlib import Path

from tests.cli.logs import REWORDED, corrected, log, plain


def test_a_published_correction_is_found_for_its_user_only(cli_anywhere):
    cli = cli_anywhere
    published = cli("publish", log(corrected()), "--user", "ada@example.com")
    assert "Published 1 new, 0 already seen. Learned 1 new lesson." in published.stdout
    assert "lower deck" in cli("search", REWORDED, "--user", "ada@example.com").stdout
    assert "lower deck" in cli("lessons").stdout
    assert cli.json("search", REWORDED, "--user", "bo")["lessons"] == []
    assert cli.json("lessons", "--agent", "other") == cli.json("lessons", "--tenant", "t") == []


def test_publishing_again_adds_nothing(cli):
    cli("publish", log(corrected("ada"), plain()))
    before = cli("export").stdout
    summary = cli.json("publish", "log.jsonl")
    assert (summary["new"], summary["seen"], summary["lessons"]) == (0, 2, 0)
    assert cli("export").stdout == before


def test_a_bad_line_is_reported_and_the_good_ones_are_kept(cli):
    result = cli("publish", log(plain(1), "{oops", plain(2)), "--json", code=3)
    assert "log.jsonl, line 2: Not valid JSON" in result.stderr
    assert json.loads(result.stdout)["new"] == len(cli.json("runs")) == 2


def test_a_wholly_wrong_file_does_not_flood_the_terminal(cli):
    result = cli("publish", log(*["oops"] * 500), "--dry-run", code=3)
    assert result.stderr.count("Not valid JSON") == 100
    assert "unreadable: 500" in result.stderr


def test_conversations_with_no_user_are_left_out_with_the_remedy(cli):
    assert "--user" in cli("publish", log(corrected()), code=3).stderr
    assert cli.json("runs") == []


def test_half_an_emoji_or_a_nul_in_a_log_loses_nothing_else(cli):
    cli("publish", log({"user_id": "ada", "messages": [["user", "Cut \ud83d and \0 here"]]}))
    assert cli.json("runs")[0]["messages"][0]["content"] == "Cut \ufffd and \ufffd here"


def test_standard_input_is_read(cli):
    assert cli.json("publish", "-", input=json.dumps([plain(1), plain(2)]))["new"] == 2


def test_a_dry_run_prints_each_conversation_and_writes_nothing(cli, tmp_path):
    result = cli("publish", log(plain(1), plain(2, None)), "--dry-run", "--json")
    assert list(map(json.loads, result.stdout.splitlines())) == [plain(1), plain(2, None)]
    assert [each.name for each in tmp_path.iterdir()] == ["log.jsonl"]


def test_a_dry_run_estimates_calls_by_conversation(cli):
    assert "about 2 with --model" in cli("publish", log(corrected(), plain()), "--dry-run").stdout
    assert not Path(cli.db).exists()


def test_an_experts_answer_in_a_sheet_becomes_a_candidate(cli):
    Path("review.csv").write_text(
        "Frage;answer;expert\n"
        "Can I take my bike on the ferry?;Yes, for free.;Bikes need a reservation and cost £4.\n"
    )
    cli("publish", "review.csv", "--user", "ada", "--column", "question=Frage")
    [candidate] = cli.json("review")["candidates"]
    assert "reservation" in candidate["do"]


def test_a_mistake_in_the_arguments_makes_no_database(cli):
    assert "gone.jsonl" in cli("publish", "gone.jsonl", code=4).stderr
    assert "NAME=VALUE" in cli("publish", log(plain()), "--column", "question", code=2).stderr
    assert "no column called" in cli("publish", "log.jsonl", "--column", "a=b", code=1).stderr
    assert not Path(cli.db).exists()


def test_a_killed_import_resumes(cli):
    lines = [json.dumps(plain(number) | {"padding": "x" * 8000}) for number in range(100)]
    command = [sys.executable, "-m", "reflexio_langgraph", "publish", "--no-learn"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        # A pipe holds little, so most of these are saved by the time that they are written.
        process.stdin.write("\n".join(lines[:90]))
        process.stdin.flush()
        process.send_signal(signal.SIGKILL)
    summary = cli.json("publish", log(*lines))
    assert summary["seen"] > 0
    assert summary["new"] + summary["seen"] == cli.json("stats")["runs"] == 100
    assert cli.json("jobs") == []
