# A program for each spike: spikes/run, with its tools from nixpkgs instead of apt.
{ pkgs, vestigia }:
let
  platforms = with pkgs.pkgsCross; {
    x86_64 = gnu64;
    aarch64 = aarch64-multiplatform;
    inherit riscv64;
    arm = armv7l-hf-multiplatform;
  };

  toolchain =
    isa:
    let
      isHost = "${isa}-linux" == pkgs.stdenv.hostPlatform.system;
      inherit ((if isHost then pkgs else platforms.${isa}).stdenv) cc;
    in
    ''
      export CC_${isa}=${cc}/bin/${cc.targetPrefix}gcc
      export OBJDUMP_${isa}=${cc.bintools}/bin/${cc.targetPrefix}objdump
    '';

  spike =
    name: isas: tools:
    pkgs.writeShellApplication {
      name = "spike-${name}";
      runtimeInputs =
        tools
        ++ (with pkgs; [ bash coreutils diffutils findutils gnugrep gnused jq ])
        ++ (with pkgs; [ cargo rustc stdenv.cc stdenv.cc.bintools qemu-user ]);
      # nixpkgs no longer has clang 14 or 16, and its hardening would change the code under test.
      text = ''
        ${builtins.concatStringsSep "" (map toolchain isas)}
        export VESTIGIA=${vestigia}/bin/vestigia SPIKE_INSTALL=no SPIKE_CLANG=no
        export NIX_HARDENING_ENABLE=""
        exec bash ${../.}/spikes/run ${name}
      '';
    };
in
{
  spike-poly1305 = spike "poly1305" [ "x86_64" "aarch64" ] [ pkgs.ghc ];
  spike-secp256k1 = spike "secp256k1" (builtins.attrNames platforms) [ ];
  spike-penumbra = spike "penumbra" [ ] [ ];
  spike-advisories = spike "advisories" [ "x86_64" "riscv64" "arm" ] [ ];
}
