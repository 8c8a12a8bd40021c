import json

from bayou.cli.app import run


def test_files_are_joined_and_the_counts_are_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    days = [1, 1, 1, 5, 5, 5]
    rows = [f"{id},2024-03-0{day}T10:00:00,{id}.5" for id, day in enumerate(days)]
    (tmp_path / "events.csv").write_text("\n".join(["id,at,amount", *rows]))
    (tmp_path / "labels.csv").write_text(
        "ID;Label;At\n0;fine;2024-03-02\n3;fraud;2024-03-06\n1;fine;2024-03-06\n"
    )

    def bayou(line):
        code, (out, err) = run(line.split()), capsys.readouterr()
        assert code == 0, err
        return " ".join(out.split())

    bayou("send labels.csv --topic outcomes")
    bayou("send events.csv --topic events --partitions 2")
    said = bayou("learn --topic events --model m --labels-topic outcomes --id id --time at --until-caught-up")
    assert "2 events, 2 pending, 2 expired" in said
    assert "2 events pending, 2 expired, 3 labels read, 1 unmatched" in bayou("inspect --model m")
    found = json.loads(bayou("inspect --model m --json"))
    assert (found["classes"], found["pending"], found["expired"]) == ({"fine": 1, "fraud": 1}, 2, 2)
