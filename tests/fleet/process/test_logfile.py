from mxfleet.fleet.process import logfile


def entry(agent, number):
    return f"time=T level=info agent={agent} event={number}"


def test_the_log_rotates_and_its_readers_miss_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(logfile, "MAX_BYTES", 200)
    follower, seen = logfile.follow(tmp_path, "ops", 10), []
    for number in range(100):
        seen += next(follower)
        logfile.append(tmp_path, entry("ops", number))
        logfile.append(tmp_path, entry("ops2", number))
    written = [entry("ops", number) for number in range(100)]
    assert seen + next(follower) == written
    assert logfile.tail(tmp_path, "ops", 12) == written[-12:]
    assert logfile.tail(tmp_path, "ops", 0) == []
    assert logfile.tail(tmp_path, "", 1) == [entry("ops2", 99)]
    files = list((tmp_path / "logs").iterdir())
    assert len(files) == 1 + logfile.ROTATED_FILES
    assert all(file.stat().st_size < 300 and not file.stat().st_mode & 0o077 for file in files)


def test_a_traceback_goes_with_its_agent_and_a_damaged_line_stays_text(tmp_path):
    logfile.append(tmp_path, f"{entry('ops', 1)}\n    Traceback")
    logfile.append(tmp_path, f'{entry("web", 2)} text=" agent=ops "\n    Other')
    with logfile.log_path(tmp_path).open("ab") as file:
        file.write(b"cut \x1b[2J\xff")
    assert logfile.tail(tmp_path, "", 1) == ["    Other"]
    logfile.append(tmp_path, entry("ops", 3))
    assert logfile.tail(tmp_path, "ops", 9) == [entry("ops", 1), "    Traceback", entry("ops", 3)]
    assert logfile.tail(tmp_path, "", 2)[0] == "cut \\x1b[2J\ufffd"
