{
  description = "Hive Swarm: a controller and runtime for long-lived coding agents";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
    # These three build the Python packages that uv.lock names, which nixpkgs has in other versions
    # or not at all.
    pyproject-nix.url = "github:pyproject-nix/pyproject.nix";
    pyproject-nix.inputs.nixpkgs.follows = "nixpkgs";
    uv2nix.url = "github:pyproject-nix/uv2nix";
    uv2nix.inputs.nixpkgs.follows = "nixpkgs";
    uv2nix.inputs.pyproject-nix.follows = "pyproject-nix";
    build-systems.url = "github:pyproject-nix/build-system-pkgs";
    build-systems.inputs.nixpkgs.follows = "nixpkgs";
    build-systems.inputs.pyproject-nix.follows = "pyproject-nix";
    build-systems.inputs.uv2nix.follows = "uv2nix";
  };

  outputs =
    { self, nixpkgs, ... }@inputs:
    let
      onLinux =
        make:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: make nixpkgs.legacyPackages.${system}
        );
      packageFor = pkgs: self.packages.${pkgs.stdenv.hostPlatform.system}.default;
    in
    {
      packages = onLinux (pkgs: {
        default = pkgs.callPackage ./nix/package.nix {
          inherit (inputs) pyproject-nix uv2nix build-systems;
        };
      });

      devShells = onLinux (pkgs: {
        default = import ./nix/shell.nix { inherit pkgs; };
      });

      nixosModules.default =
        { lib, pkgs, ... }:
        {
          imports = [ ./nix/modules ];
          services.hyperhive.package = lib.mkDefault (packageFor pkgs);
        };
    };
}
