//! A source tree that builds in a moment, and a server to fetch it from.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use sha2::{Digest, Sha256};
use vestigia::door::Qemu;
use vestigia_isa::Isa;

use crate::common::{Outcome, Scratch};

/// Its QEMUs are scripts that start the real ones. A build lists its targets in `builds`, and
/// waits for as long as there is a file `hold`.
pub struct StandIn {
    pub scratch: Scratch,
    pub sha256: String,
}

impl StandIn {
    pub fn new() -> Self {
        Self::starting(|isa| format!("exec '{}' \"$@\"", real(isa).path.display()))
    }

    /// With this `script` as each QEMU.
    pub fn starting(script: impl Fn(Isa) -> String) -> Self {
        let scratch = Scratch::new();
        for isa in Isa::ALL {
            scratch.script(&format!("tree/qemu-{isa}"), &script(isa));
        }
        scratch.write("tree/VERSION", "11.1.0\n");
        scratch.script("tree/scripts/meson-buildoptions.sh", "echo --x86-version=CHOICE");
        let configure = format!(
            r#"for word; do case $word in --target-list=*) targets=${{word#*=}} ;; esac; done
            echo "$*" >'{0}/options'
            echo "$targets" | sed s/-linux-user//g >>'{0}/builds'
            while [ -e '{0}/hold' ]; do sleep 0.05; done
            printf 'rule copy\n command = cp $in $out\n' >build.ninja
            for isa in $(echo "$targets" | sed 's/-linux-user,*/ /g'); do
              echo "build qemu-$isa: copy ../qemu-$isa" >>build.ninja
            done"#,
            scratch.path().display()
        );
        scratch.script("tree/configure", &configure);
        let mut tar = Command::new("tar");
        Outcome::of(tar.current_dir(scratch.path()).args(["-cJf", "q.tar.xz", "tree"])).exits(0);
        fs::create_dir(scratch.path().join("tmp")).unwrap();
        let archive = fs::read(scratch.path().join("q.tar.xz")).unwrap();
        Self { sha256: hex::encode(Sha256::digest(archive)), scratch }
    }

    /// vestigia, with a cache and temporary folder of this test's own.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.scratch.command(words);
        command.env("VESTIGIA_CACHE", "cache").env("TMPDIR", self.scratch.path().join("tmp"));
        command.env("no_proxy", "*").env_remove("VESTIGIA_QEMU");
        command
    }

    pub fn setup(&self, words: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(&[&["setup", "--only", "qemu"], words].concat()))
    }

    /// The targets of each build so far.
    pub fn builds(&self) -> Vec<String> {
        let text = fs::read_to_string(self.scratch.path().join("builds")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    pub fn last_build_needs_avx2(&self) -> bool {
        fs::read_to_string(self.scratch.path().join("options")).unwrap().contains("--x86-version=3")
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.scratch.path().join(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn assert_cache_works(&self, isa: Isa) {
        let said = Outcome::of(&mut self.command(&["doctor", "--arch", isa.name()])).exits(0);
        assert!(said.stdout.contains("loads the plugin ("), "{said:?}");
        assert!(said.stdout.contains(&format!("cache/qemu/qemu-{isa})")), "{said:?}");
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.names_in("tmp"), [""; 0]);
        assert!(self.names_in("cache").iter().all(|name| name == "setup.lock"));
    }

    /// Serves the archive on loopback, and gives the server's address. `/good` is whole, `/cut`
    /// ends before its stated length, `/short` states no length, and `/moved` leads to `/good`.
    pub fn serve(&self) -> String {
        let archive = fs::read(self.scratch.path().join("q.tar.xz")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let whole = format!("200 OK\r\nContent-Length: {}", archive.len());
                let (head, body) = match request[0].split(' ').nth(1).unwrap() {
                    "/good" => (&whole[..], &archive[..]),
                    "/cut" => (&whole[..], &archive[..100]),
                    "/short" => ("200 OK", &archive[..100]),
                    "/moved" => ("302 Found\r\nLocation: /good", &[][..]),
                    _ => ("404 Not Found", &[][..]),
                };
                let head = format!("HTTP/1.0 {head}\r\n\r\n");
                client.write_all(&[head.as_bytes(), body].concat()).unwrap();
            }
        });
        address
    }
}

pub fn real(isa: Isa) -> Qemu {
    Qemu::find(isa, None).unwrap()
}
