//! The HTML report, in Chromium.

use std::fs;

use serde_json::{Value, json};

use crate::common::Scratch;

const SYMBOL: &str = "f</script><img src=x onerror='window.broken=1'>";
const SOURCE: &str = "/* </script><script>window.broken = \"1\"</script> &amp; ' */";

impl Scratch {
    /// The value of a JavaScript function's body, run in `report.html` once it has loaded.
    pub fn in_chromium(&self, body: &str) -> Value {
        let probe = format!(
            "<script>addEventListener('load', () => {{
               const all = (selector) => [...document.querySelectorAll(selector)];
               const answer = JSON.stringify((() => {{ {body} }})());
               const bytes = [...new TextEncoder().encode(answer)];
               document.title = bytes.map((byte) => byte.toString(16).padStart(2, '0')).join('');
             }})</script>"
        );
        let page = fs::read_to_string(self.path().join("report.html")).unwrap();
        let path = self.write("probed.html", page + &probe);
        let profile = format!("--user-data-dir={}", self.path().join("profile").display());
        let dom = self.tool(
            "chromium",
            &[
                "--headless",
                // Its sandbox cannot start as root or in most containers.
                "--no-sandbox",
                "--disable-gpu",
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND",
                &profile,
                "--dump-dom",
                path.to_str().unwrap(),
            ],
        );
        let title = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
        serde_json::from_slice(&hex::decode(title).expect("the probe ran")).unwrap()
    }
}

#[test]
fn filters_work_and_hostile_names_stay_text() {
    let scratch = Scratch::new();
    let stand_in = "q".repeat(SYMBOL.len());
    scratch.write(
        "box.c",
        format!("#include \"case.h\"\nvoid hostile(uint8_t x) {{ sink = table[x]; {SOURCE} }}\n"),
    );
    scratch.write("plain.c", "#include \"case.h\"\nvoid plain(uint8_t x) { sink = table[x]; }\n");
    scratch.build_text(
        "void hostile(uint8_t), plain(uint8_t);\nNOINLINE void choose(uint8_t x) { if (x & 1) sink = 1; }\n\
         int main(void) { uint8_t k = 0; vestigia_secret(&k, 1); hostile(k); plain(k); choose(k); }",
        &["box.c", "plain.c", &format!("-Dhostile={stand_in}")],
    );
    // No compiler takes such a name, so it replaces one of its length in the binary.
    let mut binary = fs::read(scratch.path().join("h")).unwrap();
    while let Some(at) = memchr::memmem::find(&binary, stand_in.as_bytes()) {
        binary[at..at + SYMBOL.len()].copy_from_slice(SYMBOL.as_bytes());
    }
    scratch.write("h", binary);
    scratch.record();
    scratch.write("allow.toml", "[[allow]]\nfunction = 'plain'\nreason = '<b>known</b>'");
    scratch.report(&["--format", "html", "--allow", "allow.toml", "-o", "report.html"]).exits(1);

    let seen = scratch.in_chromium(
        "const shown = (choices) => {
           for (const select of all('select')) {
             select.selectedIndex = [...select.options].findIndex((it) => it.text == (choices[select.name] ?? 'all'));
             select.dispatchEvent(new Event('change', {bubbles: true}));
           }
           return all('article').filter((it) => it.checkVisibility()).map((it) => it.querySelector('.place').innerText);
         };
         return {
           text: document.body.innerText,
           injected: Boolean(window.broken) || all('script').length != 2 || all('[src], [href]').length > 0,
           drawn: all('figure path').filter((path) => path.getTotalLength() > 0).length,
           control: shown({class: 'control'}),
           allowed: shown({status: 'allowed'}),
           box: shown({file: 'box.c'}),
           none: shown({class: 'control', file: 'box.c'}),
           count: all('#shown')[0].innerText,
           all: shown({}).length,
         };",
    );
    let text = seen["text"].as_str().unwrap();
    for phrase in [
        SYMBOL,
        SOURCE,
        "<b>known</b>",
        "called from main at h.c:4",
        "vestigia record",
        "cache line",
    ] {
        assert!(text.contains(phrase), "no {phrase:?} in\n{text}");
    }
    assert_eq!(seen["injected"], false);
    assert!(seen["drawn"].as_u64().unwrap() >= 2);
    assert_eq!(seen["control"], json!(["choose at h.c:3"]));
    assert_eq!(seen["allowed"], json!(["plain at plain.c:2"]));
    assert_eq!(seen["box"], json!([format!("{SYMBOL} at box.c:2")]));
    assert_eq!(
        (&seen["none"], &seen["count"], &seen["all"]),
        (&json!([]), &json!("0 of 3 shown"), &json!(3))
    );
}
