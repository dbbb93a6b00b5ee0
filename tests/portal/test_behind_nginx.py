import re
import shutil
import ssl
import subprocess

import httpx
import pytest

from portal.embedded import layout
from portal.embedded.daemon import Daemon
from tests.support.ports import free_port
from tests.support.stack import PASSWORD, SplitStack, wait_for

pytestmark = pytest.mark.slow
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def documented_location():
    manual = (layout.IMPORT_ROOT / "docs" / "deployment.md").read_text()
    return re.search(r"location / \{.*?\n\}", manual, re.DOTALL)[0].replace("127.0.0.1:8000", "portal")


def start_nginx(directory, port, web_ports):
    """Returns the process, and a context that trusts its certificate."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=directory, check=True, capture_output=True)
    temporary = " ".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log access.log; {temporary}
            upstream portal {{ {" ".join(f"server 127.0.0.1:{web_port};" for web_port in web_ports)} }}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                {documented_location()}
            }}
        }}""")
    nginx = Daemon(directory, "nginx")
    nginx.spawn([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"])
    return nginx, ssl.create_default_context(cafile=directory / "cert.pem")


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_several_processes_behind_tls_take_a_review_from_request_to_post(tmp_path, repository, request):
    port, second_port = free_port(), free_port()
    url = f"https://127.0.0.1:{port}"
    stack = SplitStack(tmp_path, env={"COUNTERSIGN_URL": url})
    stack.add_part("web-2", "serve", "--port", second_port)
    stack.add_part("posts-2", "worker", "posts")
    stack.add_part("scheduler-2", "scheduler")
    nginx, trust = start_nginx(tmp_path, port, [stack.port, second_port])
    request.addfinalizer(nginx.stop)
    with stack, httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as browser:
        stack.wait_until_ready(f"http://127.0.0.1:{second_port}")
        assert httpx.get(f"{stack.url}/readyz", headers={"Host": "10.0.0.7"}, trust_env=False).status_code == 200
        assert httpx.get(f"{stack.url}/audit/", trust_env=False).headers["Location"] == f"{url}/audit/"

        lead = stack.api(repository.register(stack).token, url, verify=trust)
        review = lead.wait_for_review(lead.request_review("app", base="main", head="one"), "waiting")
        page = lead.read(f"approvals/{review['approval']}/")["url"]
        assert page.startswith(url)

        browser.get("/accounts/login/")
        form = {"login": "lead", "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        signed_in = browser.post("/accounts/login/", data=form, headers={"Origin": url})
        assert signed_in.status_code == 302
        assert all(cookie.secure for cookie in browser.cookies.jar)
        assert "max-age" in signed_in.headers["Strict-Transport-Security"]
        assert "one.py" in browser.get(page, follow_redirects=True).text

        lead.decide(review["approval"])
        lead.wait_for_review(review["id"], "posted")
        assert "one.py" in wait_for(lambda: repository.note("one"))

        for path in ("/for-authors/", "/accounts/invitation/", "/accounts/password/reset/key/"):
            browser.get(f"{path}a-token/")
            browser.get("/readyz", headers={"Referer": f"{url}{path}a-token/"})
        logged = (tmp_path / "access.log").read_text()
        assert "/accounts/login/" in logged and "a-token" not in logged

        assert "no issues" in stack.run("check", "--deploy", "--fail-level", "WARNING").stdout
