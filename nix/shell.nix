# What `./run` needs. The wheels that it installs hold ordinary Linux programs, Claude Code among
# them, so NixOS also needs `programs.nix-ld.enable = true`.
{ pkgs }:
pkgs.mkShell {
  packages = with pkgs; [
    chromium
    docker-compose
    iproute2
    iputils
    nats-server
    nodejs
    openssl
    python3
    util-linux
    uv
  ];
  env.UV_PYTHON = pkgs.python3.interpreter;
  env.LD_LIBRARY_PATH = pkgs.lib.makeLibraryPath [ pkgs.stdenv.cc.cc ];
}
