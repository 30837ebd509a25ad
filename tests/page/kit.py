"""The page as a user drives it, and what it draws and plays."""

import io
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from playwright.sync_api import expect

from otolith import Classifier
from otolith.inference.formats import WRITERS

MARKUP = "<img src=x onerror=alert(1)>"
PLAYED_RATE = 48_000
KEEP_SOUND = """
const copy = AudioBuffer.prototype.copyToChannel;
AudioBuffer.prototype.copyToChannel = function (samples, channel) {
  window.played = samples;
  return copy.call(this, samples, channel);
};"""
SUMS = """(canvas, [band, axis]) => {
  const { width, height } = canvas, copy = new OffscreenCanvas(width, height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, width, height), sums = Array(axis ? width : height).fill(0);
  const place = (i) => (axis ? i % width : Math.floor(i / width));
  for (let i = 0; i < width * height; i++) sums[place(i)] += data[4 * i + band];
  return sums.map((sum) => sum / (axis ? height : width));
}"""
NEXT_FRAME = "new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))"

expect.set_options(timeout=60_000)


def written(path, model, output_format, **options):
    """The file's labels from the command line's writer, with its name in place of its path."""
    out = io.StringIO()
    WRITERS[output_format]([(path.name, Classifier(model).classify(path, **options))], out)
    return out.getvalue().encode()


@contextmanager
def prefix_proxy(server, prefix):
    """The server under a path prefix, as behind an ingress."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            path = self.path.removeprefix(prefix)
            reply = client.request(self.command, path, content=body, headers=self.headers.items())
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with server.client() as client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        finally:
            proxy.shutdown()


class Page:
    def __init__(self, tab, folder):
        self.tab, self.folder = tab, folder
        self.faults, self.urls, self.expected_statuses = [], [], set()
        tab.add_init_script(KEEP_SOUND)
        tab.on("pageerror", lambda error: self.faults.append(error))
        tab.on("console", self._on_console)
        tab.on("request", self._on_request)

    def __getitem__(self, selector):
        return self.tab.locator(selector)

    def _on_console(self, message):
        status = re.search(r"responded with a status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in self.expected_statuses):
            self.faults.append(message.text)

    def _on_request(self, request):
        self.urls.append(request.url)
        if not request.url.removeprefix("blob:").startswith(f"{self.base}/"):
            self.faults.append(request.url)

    def visit(self, base, model="tones"):
        self.base = base
        self.tab.goto(f"{base}/")
        if model:
            self["#model"].select_option(model)

    def save(self, content, name="a.wav"):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def open(self, path):
        self["#file"].set_input_files(path)
        self.settle()
        return path

    def settle(self):
        for _ in range(2):  # a finished step may order a new picture
            self.tab.evaluate(NEXT_FRAME)
            expect(self["[aria-busy=true]"]).to_have_count(0)
        self.tab.evaluate(NEXT_FRAME)

    def press(self, *keys):
        for key in keys:
            self["#picture"].press(key)
        self.settle()

    def point(self, selector, x, y=0.5):
        """Fractions from the left and the bottom, as a place on the screen."""
        box = self[selector].first.bounding_box()
        return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]

    def listen(self, selector, x):
        self.tab.mouse.click(*self.point(selector, x))
        expect(self["#playhead"]).to_be_visible()
        samples = np.array(self.tab.evaluate("Array.from(played.subarray(0, 24000))"))
        hz = np.abs(np.fft.rfft(samples)).argmax() * PLAYED_RATE / len(samples)
        return hz, samples.std(), self.tab.evaluate("played.length") / PLAYED_RATE

    def rows(self):
        """The spectrogram's mean red, from the bottom up."""
        return np.array(self["#spectrogram"].evaluate(SUMS, [0, 0]))[::-1]

    def brightest(self):
        """How far up the brightest row is."""
        rows = self.rows()
        return np.flatnonzero(rows == rows.max()).mean() / len(rows)

    def bars(self, lane, parts):
        """Whether a lane is mostly solid in each of some equal parts."""
        opacity = np.array(self[".lane canvas"].nth(lane).evaluate(SUMS, [3, 1]))
        return [int(part.mean() > 128) for part in np.array_split(opacity, parts)]

    def download(self, output_format):
        with self.tab.expect_download() as download:
            self[f"[data-format={output_format}]"].click()
        self.downloaded_name = download.value.suggested_filename
        return download.value.path().read_bytes()
