"""A password reaches no message and no copy of the rig, wherever the user has put it."""

import pytest

from sgccca.errors import InputError, InputWarning
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.utils.addresses import STREAM_SCHEMES, expanded

HOST = "127.0.0.1:9"  # nothing here connects
ADDRESS = f"rtsp://admin:Sesame77@{HOST}/door"


def rig_with(folder, line):
    folder.mkdir()
    (folder / "rig.yaml").write_text(f"cameras:\n  door:\n    size: [64, 48]\n    {line}\n")
    return folder


@pytest.mark.parametrize(
    ("written", "copied"),
    [
        (ADDRESS, "${DOOR_URL}"),
        (f"rtsp://admin:Sesame77/#@{HOST}/door", "${DOOR_URL}"),
        ("rtsp://${USER_NAME}:Sesame77@${HOST}/door", "${DOOR_URL}"),
        (f"rtsp://{HOST}/user=admin&password=Sesame77&channel=1.sdp", "${DOOR_URL}"),
        (f"http://{HOST}/video?token=Sesame77", "${DOOR_URL}"),
        (f"http://{HOST}/videostream.cgi?loginuse=admin&loginpas=Sesame77", "${DOOR_URL}"),
        (f"rtsp://admin:Sesame77 #1@{HOST}/door", "${DOOR_URL}"),
        (f"rtsp://{HOST}/cam?channel=1", None),
        ("rtsp://[::1]:9/door", None),
        ("${RECORDER}:${PORT}/door", None),
        ("rtsp://admin:${UNSET_PASSWORD}@" + HOST, None),
        ("${UNSET_URL}", None),
    ],
)
def test_a_copy_of_a_rig_keeps_its_streams_without_their_secrets(tmp_path, written, copied):
    config = read_rig_config(rig_with(tmp_path / "rig", f"stream: {written}"))
    copy = write_rig_config(config, tmp_path / "copy")
    assert read_rig_config(copy).streams == {"door": copied or written}
    assert "Sesame77" not in copy.read_text() + repr(config)


@pytest.mark.parametrize("key", ["video", "images", "fps", "start", "calibration", "homography"])
def test_an_address_under_another_key_is_not_shown(sgccca, tmp_path, key):
    status, *said = sgccca("check", rig_with(tmp_path / "rig", f"{key}: {ADDRESS}"), "--json")
    assert status == 2
    assert "Sesame77" not in "".join(said)
    assert key not in ("video", "images") or "sgccca live" in said[1]


@pytest.mark.parametrize("command", ["run", "detect", "track"])
def test_a_stream_in_place_of_a_file_points_to_live(sgccca, tmp_path, command):
    status, _, said = sgccca(command, ADDRESS, "-o", tmp_path / "out")
    assert (status, "sgccca live" in said, "Sesame77" in said) == (2, True, False)
    assert not (tmp_path / "out").exists()


def test_a_password_that_yaml_parts_at_a_comma_is_not_shown(tmp_path):
    camera = f"{{size: [64, 48], stream: rtsp://admin:Open,Sesame77@{HOST}/door}}"
    (tmp_path / "rig.yaml").write_text(f"cameras:\n  door: {camera}\n")
    with pytest.warns(InputWarning, match=f'"...@{HOST}/door" is not a known key'):
        read_rig_config(tmp_path)


def test_a_usage_error_does_not_repeat_an_address(sgccca, capsys):
    with pytest.raises(SystemExit):
        sgccca("check", "rig", ADDRESS)
    assert "unrecognized arguments: rtsp://..." in capsys.readouterr().err


def test_a_password_from_the_environment_may_hold_anything(monkeypatch):
    monkeypatch.setenv("OWN", "a/b#c@%")
    found = expanded("RTSP://admin:${OWN}@" + HOST, "it", STREAM_SCHEMES)
    assert found == f"rtsp://admin:a%2Fb%23c%40%25@{HOST}"
    found = expanded(f"http://{HOST}/video?pwd=${{OWN}}", "it", STREAM_SCHEMES)
    assert found == f"http://{HOST}/video?pwd=a%2Fb%23c%40%25"


@pytest.mark.parametrize(
    "written",
    [
        "rtsp://a:Sesame77/x@h",
        "rtsp://a:1/Sesame77@h",
        "file:///Sesame77",
        "rtsp://[Sesame77",
        "",
        "rtsp://a:1?Sesame77@h/door",
    ],
)
def test_an_unusable_address_is_refused_and_not_shown(written):
    with pytest.raises(InputError, match="is not an address") as error:
        expanded(written, "it", STREAM_SCHEMES)
    assert "Sesame77" not in str(error.value)
