# Reports as derivations, which nix caches and its remote builders can run.
{ pkgs, vestigia }:
let
  inherit (pkgs.lib) escapeShellArg escapeShellArgs;

  # Runs `script` in a writable copy of `src`, so that sites name files as the project does.
  inSource =
    name: src: tools: script:
    pkgs.runCommandCC name
      {
        inherit src;
        nativeBuildInputs = [ vestigia pkgs.jq ] ++ tools.nativeBuildInputs or [ ];
        buildInputs = tools.buildInputs or [ ];
        # Hardening would change the code under test.
        hardeningDisable = [ "all" ];
        C_INCLUDE_PATH = ../include;
        CPLUS_INCLUDE_PATH = ../include;
      }
      ''
        cp -r "$src" source
        chmod -R u+w source
        cd source
        mkdir "$out"
        ${script}
      '';

  # A leak is a result. An inconclusive run fails the build, so that nix does not cache it.
  writeReport = command: arguments: ''
    vestigia ${command} --format json --out "$out/report.json" ${arguments} || [ $? = 1 ]
  '';
in
{
  checkHarness =
    {
      name,
      src,
      build,
      command,
      options ? [ ],
      nativeBuildInputs ? [ ],
      buildInputs ? [ ],
    }:
    inSource "${name}-report" src { inherit nativeBuildInputs buildInputs; } ''
      ${build}
      ${writeReport "check" (escapeShellArgs (options ++ [ "--" ] ++ command))}
    '';

  checkSuite =
    {
      name,
      src,
      file ? "vestigia.toml",
      cellNames ? null,
      options ? [ ],
      nativeBuildInputs ? [ ],
      buildInputs ? [ ],
    }:
    let
      derive = suffix: inSource "${name}-${suffix}" src { inherit nativeBuildInputs buildInputs; };
      arguments = escapeShellArgs (options ++ [ file ]);
      list = derive "cells" ''vestigia suite --list --format json --out "$out/cells.json" ${arguments}'';
      cell = cellName: {
        name = cellName;
        value = derive (pkgs.lib.strings.sanitizeDerivationName cellName) (
          writeReport "suite" "--cell ${escapeShellArg cellName} ${arguments}"
        );
      };
      # Nix builds the list while it evaluates.
      listed = map (entry: entry.name) (builtins.fromJSON (builtins.readFile "${list}/cells.json"));
      cells = builtins.listToAttrs (map cell (if cellNames == null then listed else cellNames));
      parts = escapeShellArgs (map (part: "${part}/report.json") (builtins.attrValues cells));
    in
    derive "report" ''
      ${writeReport "merge" parts}
      vestigia merge --format html --out "$out/report.html" ${parts} || [ $? = 1 ]
    ''
    // { inherit cells; };

  requireClean =
    report:
    pkgs.runCommand "${report.name}-is-clean" { nativeBuildInputs = [ pkgs.jq ]; } ''
      verdict=$(jq -r .verdict ${report}/report.json)
      echo "$verdict: ${report}/report.json"
      [ "$verdict" = clean ]
      ln -s ${report} "$out"
    '';
}
