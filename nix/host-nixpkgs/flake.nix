# A stand-in for the few names that the flake takes from nixpkgs, backed by a Debian host's
# programs. A build sees only the tools that it declares. scripts/nix-offline uses it.
{
  outputs =
    _:
    let
      lib = import ./lib.nix;
    in
    {
      inherit lib;
      legacyPackages = lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (import ./packages.nix lib);
    };
}
