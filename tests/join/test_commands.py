import json


def test_files_are_joined_and_the_counts_are_shown(tmp_path, bayou):
    days = [1, 1, 1, 5, 5, 5]
    rows = [f"{id},2024-03-0{day}T10:00:00,{id}.5" for id, day in enumerate(days)]
    (tmp_path / "events.csv").write_text("\n".join(["id,at,amount", *rows]))
    (tmp_path / "labels.csv").write_text(
        "ID;Label;At\n0;fine;2024-03-02\n3;fraud;2024-03-06\n1;fine;2024-03-06\n"
    )

    def run(line):
        return " ".join(bayou(*line.split()).out.split())

    run("send labels.csv --topic outcomes")
    run("send events.csv --topic events --partitions 2")
    said = run("learn --topic events --model m --labels-topic outcomes --id id --time at --until-caught-up")
    assert "2 events, 2 pending, 2 expired" in said
    assert "2 events pending, 2 expired, 3 labels read, 1 unmatched" in run("inspect --model m")
    found = json.loads(run("inspect --model m --json"))
    assert (found["classes"], found["pending"], found["expired"]) == ({"fine": 1, "fraud": 1}, 2, 2)
