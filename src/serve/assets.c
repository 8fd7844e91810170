/* The dashboard's script and styles. Every page and button works without the script. */
#include "report/html.h"
#include "serve/routes.h"

/* Fetches the page again and changes it in place. A node that is in both is never moved or
 * replaced, so focus, typing, folds and scrolling survive. An element with a data-version is left
 * to the reader until that changes. */
static const char script[] =
    "'use strict';\n"
    "const logs = () => [...document.querySelectorAll('section > pre.log')];\n"
    "const atEnd = log => log.scrollHeight - log.scrollTop - log.clientHeight < 20;\n"
    "const toEnd = log => log.scrollTop = log.scrollHeight;\n"
    "function keyOf(node) {\n"
    "  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;\n"
    "  const own = ['id', 'name', 'href', 'formaction'].map(name => node.getAttribute(name));\n"
    "  const heading = node.querySelector(':scope > h2, :scope > .top > h2');\n"
    "  const kind = node.nodeName === 'DETAILS' ? '' : node.classList[0];\n"
    "  return [node.nodeName, own.find(Boolean) || heading?.textContent || kind].join(' ');\n"
    "}\n"
    "function updateAttributes(old, fresh) {\n"
    "  if (old.nodeName === 'DETAILS') fresh.open = old.open;\n"
    "  for (const name of old.getAttributeNames())\n"
    "    if (!fresh.hasAttribute(name)) old.removeAttribute(name);\n"
    "  for (const {name, value} of fresh.attributes)\n"
    "    if (old.getAttribute(name) !== value) old.setAttribute(name, value);\n"
    "}\n"
    "function updateChildren(old, fresh) {\n"
    "  const news = [...fresh.childNodes], keys = news.map(keyOf);\n"
    "  let at = old.firstChild;\n"
    "  const drop = () => { const gone = at; at = at.nextSibling; gone.remove(); };\n"
    "  const isOver = (key, i) => key !== keys[i] && (key === '#text' || !keys.includes(key, i));\n"
    "  news.forEach((node, i) => {\n"
    "    while (at && isOver(keyOf(at), i)) drop();\n"
    "    if (!at || keyOf(at) !== keys[i]) return old.insertBefore(node, at);\n"
    "    update(at, node);\n"
    "    at = at.nextSibling;\n"
    "  });\n"
    "  while (at) drop();\n"
    "}\n"
    "function update(old, fresh) {\n"
    "  if (old.isEqualNode(fresh)) return;\n"
    "  if (old.nodeType !== Node.ELEMENT_NODE) {\n"
    "    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));\n"
    "    else old.data = fresh.data;\n"
    "  } else if (!old.dataset.version || old.dataset.version !== fresh.dataset.version) {\n"
    "    updateAttributes(old, fresh);\n"
    "    updateChildren(old, fresh);\n"
    "  }\n"
    "}\n"
    "function show(main) {\n"
    "  const beingRead = logs().filter(log => !atEnd(log)), focused = document.activeElement;\n"
    "  update(document.querySelector('main'), main);\n"
    "  logs().filter(log => !beingRead.includes(log)).forEach(toEnd);\n"
    "  if (focused.href && !focused.isConnected)\n"
    "    [...document.links].find(link => link.href === focused.href)?.focus({preventScroll: "
    "true});\n"
    "}\n"
    "async function refresh() {\n"
    "  try {\n"
    "    if (document.hidden) return;\n"
    "    const reply = await fetch(location.href);\n"
    "    if (reply.status >= 500) throw new Error(reply.statusText);\n"
    "    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');\n"
    "    show(page.querySelector('main'));\n"
    "    document.body.classList.remove('offline');\n"
    "  } catch {\n"
    "    document.body.classList.add('offline');\n"
    "  } finally {\n"
    "    wait();\n"
    "  }\n"
    "}\n"
    "let timer;\n"
    "function wait() {\n"
    "  clearTimeout(timer);\n"
    "  const pace = document.querySelector('nav').dataset.pace;\n"
    "  if (pace) timer = setTimeout(refresh, pace);\n"
    "}\n"
    "// The second half of a double click may land on the next page, where Cancel has that place.\n"
    "addEventListener('click', event => {\n"
    "  if (event.detail > 1 && event.target.closest('form button')) event.preventDefault();\n"
    "});\n"
    "logs().forEach(toEnd);\n"
    "wait();\n";

/* On top of those of report/html.c. */
static const char style[] =
    ":root{--good:#1a7234;--bad:#b3261e;--link:#1769aa}\n"
    "@media(prefers-color-scheme:dark){:root{--good:#62c982;--bad:#ff8f85;--link:#7db9ef}}\n"
    "a{color:var(--link)}h2 a{color:inherit}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 10px;margin-bottom:12px;color:var(--faint)}\n"
    "nav form{margin-left:auto}nav button{padding:0 10px}.top>*,.fields>*{min-width:0}\n"
    ".fields label>span{display:block}input{max-width:100%}\n"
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
    ".run-line{display:grid;grid-template-columns:4em 7em 17em 5em minmax(0,1fr);gap:0 "
    "10px;padding:6px 0;"
    "border-top:1px solid var(--line);align-items:baseline}\n"
    "p+.run-line{margin-top:10px}\n"
    "@media(max-width:760px){.run-line{grid-template-columns:3.5em minmax(0,1fr) auto}"
    ".run-line>:nth-child(4){grid-area:1/3}.run-line>:nth-child(2n+3){grid-column:2/4}}\n"
    ".whole{display:inline-block}.lake .bar{margin-bottom:6px}.corner{float:right;margin:-4px 0 0 "
    "12px}\n"
    ".lake .figure{border:0;padding:0}.lake .figures{margin:10px 0}.lake .columns{height:70px}\n"
    ".offline:before{content:'The server does not answer, so this page may be out of date.';"
    "display:block;padding:8px;text-align:center;background:#b3261e;color:#fff}\n";

status send_script(call *c, error *err) {
    (void)err;
    c->x->type = "text/javascript; charset=utf-8";
    buffer_add(&c->x->reply, script);
    buffer_add(&c->x->reply, html_table_script);
    return OK;
}

status send_style(call *c, error *err) {
    (void)err;
    c->x->type = "text/css; charset=utf-8";
    buffer_add(&c->x->reply, style);
    return OK;
}
