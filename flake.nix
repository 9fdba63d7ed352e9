{
  description = "A constant-time checker for cryptographic binaries";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { nixpkgs, ... }:
    let
      forSystem = nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
        system: import ./nix { pkgs = nixpkgs.legacyPackages.${system}; }
      );
      output = name: builtins.mapAttrs (_: outputs: outputs.${name}) forSystem;
    in
    {
      packages = output "packages";
      apps = output "apps";
      devShells = output "devShells";
      checks = output "checks";
      lib = output "lib";
    };
}
