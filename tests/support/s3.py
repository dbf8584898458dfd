"""A stand-in for S3 that can be slow or busy, and counts its requests. It has no multipart uploads."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import parse_qs, unquote, urlsplit

MODIFIED = "2026-01-01T00:00:00.000Z"


class Bucket(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.objects, self.requests = {}, []
        self.refusal = None
        """(status, code) for every request."""
        self.before = lambda method, key: None
        """What happens while a request is on its way."""
        self.uri = f"s3://key:secret@bucket/sweep?scheme=http&endpoint_override=127.0.0.1:{self.server_port}"


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        bucket, url = self.server, urlsplit(self.path)
        key, query, body = (
            unquote(url.path).removeprefix("/bucket").lstrip("/"),
            parse_qs(url.query),
            self.body(),
        )
        bucket.requests.append((self.command, key))
        bucket.before(self.command, key)
        if bucket.refusal:
            self.refuse(*bucket.refusal)
        elif self.command == "PUT":
            source = unquote(self.headers.get("x-amz-copy-source", "")).partition("bucket/")[2]
            bucket.objects[key] = bucket.objects[source] if source else body
            self.answer(200, b"<CopyObjectResult/>" if source else b"")
        elif self.command == "DELETE":
            bucket.objects.pop(key, None)
            self.answer(204)
        elif self.command == "POST" and url.query.startswith("delete"):
            for part in body.decode().split("<Key>")[1:]:
                bucket.objects.pop(part.partition("</Key>")[0], None)
            self.answer(200, b"<DeleteResult/>")
        elif not key:
            self.list(query.get("prefix", [""])[0], "delimiter" in query)
        elif (data := bucket.objects.get(key)) is None:
            self.refuse(404, "NoSuchKey")
        elif wanted := self.headers.get("Range"):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self.answer(206, data[first : last + 1])
        else:
            self.answer(200, data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def body(self):
        chunked = self.headers.get("Transfer-Encoding") == "chunked"
        data = (
            unchunked(self.rfile) if chunked else self.rfile.read(int(self.headers.get("Content-Length", 0)))
        )
        return unchunked(BytesIO(data)) if "aws-chunked" in self.headers.get("Content-Encoding", "") else data

    def list(self, prefix, shallow):
        found = {key: data for key, data in self.server.objects.items() if key.startswith(prefix)}
        deeper = {key for key in found if shallow and "/" in key.removeprefix(prefix)}
        folders = {prefix + key.removeprefix(prefix).partition("/")[0] for key in deeper}
        parts = [f"<CommonPrefixes><Prefix>{folder}/</Prefix></CommonPrefixes>" for folder in sorted(folders)]
        parts += [
            f"<Contents><Key>{key}</Key><Size>{len(found[key])}</Size><LastModified>{MODIFIED}</LastModified>"
            "</Contents>"
            for key in sorted(found.keys() - deeper)
        ]
        count = f"<KeyCount>{len(parts)}</KeyCount>"
        self.answer(200, f"<ListBucketResult>{count}{''.join(parts)}</ListBucketResult>".encode())

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass


def unchunked(stream):
    data = b""
    while size := int(stream.readline().partition(b";")[0], 16):
        data += stream.read(size + 2)[:-2]
    while stream.readline().strip():  # Trailers.
        pass
    return data


@contextmanager
def stand_in_bucket():
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, args=(0.01,), daemon=True).start()
        yield bucket
        bucket.shutdown()
