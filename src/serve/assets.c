/* The dashboard's script and styles. Every page and button works without the script. */
#include "serve/routes.h"

/* Fetches the page again and replaces only what changed, so typing, folds and scrolling survive. */
static const char script[] =
    "'use strict';\n"
    "const logs = () => [...document.querySelectorAll('section > pre.log')];\n"
    "const atEnd = log => log.scrollHeight - log.scrollTop - log.clientHeight < 20;\n"
    "const toEnd = log => log.scrollTop = log.scrollHeight;\n"
    "function update(old, fresh) {\n"
    "  if (old.nodeName === 'DETAILS' && fresh.nodeName === 'DETAILS') fresh.open = old.open;\n"
    "  if (old.isEqualNode(fresh)) return;\n"
    "  if (!old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);\n"
    "  const olds = [...old.childNodes], news = [...fresh.childNodes];\n"
    "  news.forEach((node, i) => olds[i] ? update(olds[i], node) : old.append(node));\n"
    "  olds.slice(news.length).forEach(node => node.remove());\n"
    "}\n"
    "async function refresh() {\n"
    "  try {\n"
    "    if (document.hidden) return;\n"
    "    const reply = await fetch(location.href);\n"
    "    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');\n"
    "    const beingRead = logs().filter(log => !atEnd(log));\n"
    "    update(document.querySelector('main'), page.querySelector('main'));\n"
    "    logs().filter(log => !beingRead.includes(log)).forEach(toEnd);\n"
    "    document.body.classList.remove('offline');\n"
    "  } catch {\n"
    "    document.body.classList.add('offline');\n"
    "  } finally {\n"
    "    wait();\n"
    "  }\n"
    "}\n"
    "function wait() {\n"
    "  const pace = document.querySelector('nav').dataset.pace;\n"
    "  if (pace) setTimeout(refresh, pace);\n"
    "}\n"
    "logs().forEach(toEnd);\n"
    "wait();\n";

/* On top of those of report/html.c. */
static const char style[] =
    ":root{--good:#1a7234;--bad:#b3261e;--link:#1769aa}\n"
    "@media(prefers-color-scheme:dark){:root{--good:#62c982;--bad:#ff8f85;--link:#7db9ef}}\n"
    "a{color:var(--link)}h2 a{color:inherit}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 10px;margin-bottom:12px;color:var(--faint)}\n"
    ".heading{margin:24px 0 -4px;color:var(--faint);font-size:.875rem;text-transform:uppercase;"
    "letter-spacing:.05em}\n"
    ".top{display:flex;flex-wrap:wrap;gap:8px 16px;justify-content:space-between;"
    "align-items:center}.top h2{margin:0}\n"
    ".buttons{display:flex;flex-wrap:wrap;gap:8px}form.buttons{margin:8px 0}\n"
    ".top form.buttons{margin:0}\n"
    "button,input{font:inherit;color:inherit;background:var(--card);padding:6px 12px;"
    "border:1px solid var(--c4);border-radius:6px}\n"
    "button{cursor:pointer;white-space:nowrap}button:hover{background:var(--track)}\n"
    "button.main{background:#1769aa;border-color:#1769aa;color:#fff}button.stop{color:var(--bad)}\n"
    ".fields{display:grid;gap:10px;margin-bottom:12px;"
    "grid-template-columns:repeat(auto-fill,minmax(200px,1fr))}.fields input{width:100%}\n"
    ".trouble{border-color:var(--bad)!important}.trouble h2{color:var(--bad)}\n"
    ".is-succeeded{color:var(--good)}.is-running{color:var(--warn)}\n"
    ".is-failed,.is-interrupted,.is-unreadable{color:var(--bad)}.is-cancelled,.is-paused{color:var("
    "--warn)}\n"
    ".run-line{display:grid;grid-template-columns:4em 7em 11em 6em 1fr;gap:0 10px;padding:6px 0;"
    "border-top:1px solid var(--line);align-items:baseline}\n"
    "p+.run-line{margin-top:10px}\n"
    "@media(max-width:640px){.run-line{grid-template-columns:3.5em 1fr auto}"
    ".run-line>:nth-child(4){grid-area:1/3}.run-line>:nth-child(2n+3){grid-column:2/4}}\n"
    ".whole{display:inline-block}.corner{float:right;margin:-4px 0 0 12px}\n"
    ".lake .figure{border:0;padding:0}.lake .figures{margin:0 0 10px}.lake .columns{height:70px}\n"
    ".offline:before{content:'The server does not answer, so this page may be out of date.';"
    "display:block;padding:8px;text-align:center;background:#b3261e;color:#fff}\n";

status send_script(call *c, error *err) {
    (void)err;
    c->x->type = "text/javascript; charset=utf-8";
    buffer_add(&c->x->reply, script);
    return OK;
}

status send_style(call *c, error *err) {
    (void)err;
    c->x->type = "text/css; charset=utf-8";
    buffer_add(&c->x->reply, style);
    return OK;
}
