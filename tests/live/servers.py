"""Real servers on free loopback ports, and cameras that film a made scene for them."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import AbstractContextManager, suppress
from fractions import Fraction
from getpass import getuser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Event, Thread
from urllib.parse import quote

import av
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from PIL import Image

SECRET = "Sesame77"
PASSWORD = f"{SECRET}@#+"
LOGIN = f"viewer:{quote(PASSWORD, safe='')}"
RATE = 10


def eventually(condition, patience=300):
    """Its first true value. The patience only ends a test that has failed."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as own:
        return own.getsockname()[1]


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return found or pytest.skip(f"{name} is not installed; .ci/run shows how to get it")


class Server(AbstractContextManager):
    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, cwd=self._command[-1].parent, **quiet)
        eventually(self._listens)
        return self

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, f"{self._command[0]} has ended"
        with socket.socket() as own:
            return own.connect_ex(("127.0.0.1", self.port)) == 0


class Mosquitto(Server):
    def __init__(self, folder):
        self.port, users = free_port(), folder / "users"
        self._command = [program("mosquitto"), "-c", folder / "mosquitto.conf"]
        self.address = f"mqtt://{LOGIN}@127.0.0.1:{self.port}/shop"
        users.write_text(f"viewer:{PASSWORD}\n")
        subprocess.run([program("mosquitto_passwd"), "-U", users], check=True)
        self._command[-1].write_text(
            f"listener {self.port} 127.0.0.1\nuser {getuser()}\npassword_file {users}\n"
            f"persistence true\npersistence_location {folder}/\nset_tcp_nodelay true\n"
            "max_queued_messages 0\n"
        )


class Subscriber(AbstractContextManager):
    """Has a persistent session, so that it misses nothing while the broker restarts."""

    def __init__(self, broker):
        self.messages = {"events": [], "positions": [], "status": []}
        self._client = client = Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        subscribed = Event()
        client.username_pw_set("viewer", PASSWORD)
        client.reconnect_delay_set(0.1, 0.5)
        client.on_connect = lambda *_: client.subscribe("shop/#", 1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, m: self.messages[m.topic[5:]].append(m.payload.decode())
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        eventually(subscribed.is_set)

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def __getitem__(self, topic):
        return [*map(json.loads, self.messages[topic])]


class MediaMTX(Server):
    def __init__(self, folder):
        self.port, self._command = free_port(), [program("mediamtx"), folder / "mediamtx.yml"]
        unused = "rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"
        rights = [{"action": "publish"}, {"action": "read"}]
        settings = dict.fromkeys(unused, False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "viewer", "pass": PASSWORD, "permissions": rights}],
            "paths": {"all_others": {}},
        }
        self._command[-1].write_text(json.dumps(settings))


class _Camera(AbstractContextManager):
    """`film()` gives its present picture. While it is `stalled`, its connections stay open."""

    def __init__(self, film, target):
        self._film, self._closed, self.stalled = film, Event(), False
        self._thread = Thread(target=target, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()

    def pictures(self):
        while not self._closed.wait(1 / RATE):
            if not self.stalled:
                yield self._film()


class RtspCamera(_Camera):
    """Publishes H.264 to the server, and again when that has restarted."""

    def __init__(self, film, server, name):
        self.address = f"rtsp://{LOGIN}@127.0.0.1:{server.port}/{name}"
        super().__init__(film, self._keep_publishing)

    def _keep_publishing(self):
        while not self._closed.wait(0.2):
            with suppress(av.FFmpegError):
                self._publish()

    def _publish(self):
        with av.open(self.address, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            options = {"preset": "ultrafast", "tune": "zerolatency", "g": "5", "threads": "1"}
            video, start = output.add_stream("libx264", RATE, options), time.monotonic()
            video.height, video.width = self._film().shape[:2]
            video.codec_context.time_base = Fraction(1, 1000)
            for picture in self.pictures():
                frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                frame.pts = round(1000 * (time.monotonic() - start))
                output.mux(video.encode(frame))


class HttpCamera(_Camera):
    """Motion JPEG, behind a password."""

    def __init__(self, film):
        camera, expected = self, base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                is_known = self.headers["Authorization"] == f"Basic {expected}"
                self.send_response(200 if is_known else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                with suppress(OSError):
                    for picture in camera.pictures() if is_known else ():
                        Image.fromarray(picture).save(jpeg := BytesIO(), "JPEG", quality=90)
                        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % jpeg.tell() + jpeg.getvalue() + b"\r\n")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"http://{LOGIN}@127.0.0.1:{self._server.server_port}/video"
        super().__init__(film, self._server.serve_forever)

    def __exit__(self, *_):
        self._server.shutdown()
        super().__exit__()
        self._server.server_close()
