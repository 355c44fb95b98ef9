# Stands in for nixpkgs' lib, which no package registry has. It has just what our modules use, and
# of types it checks only enums and patterns. TEST_NIXPKGS_LIB runs the same tests on the real one.
let
  inherit (builtins)
    attrNames concatLists elem filter foldl' head isAttrs isList listToAttrs mapAttrs
    ;

  anything = { check = _: true; };
  kind = value: if isAttrs value then value._type or null else null;

  # The definitions that are left once each mkIf and mkMerge is opened.
  opened =
    value:
    if kind value == "if" then
      (if value.condition then opened value.content else [ ])
    else if kind value == "merge" then
      concatLists (map opened value.contents)
    else
      [ value ];

  # The definitions of `name` in a set. A condition is pushed down, so that it is not looked at
  # until a value under it is.
  below =
    name: value:
    if kind value == "if" then
      map (lib.mkIf value.condition) (below name value.content)
    else if kind value == "merge" then
      concatLists (map (below name) value.contents)
    else
      lib.optionals (value ? ${name}) [ value.${name} ];

  merged =
    values:
    if builtins.all isList values then
      concatLists values
    else if builtins.all (value: isAttrs value && !(value ? outPath)) values then
      builtins.zipAttrsWith (_: merged) values
    else
      head values;

  resolve =
    path: option: definitions:
    let
      given = concatLists (map opened definitions);
      value = if given == [ ] then option.default or (throw "${path} is not set") else merged given;
      element = option.type.element or { };
    in
    if kind option != "option" then
      mapAttrs (name: inner: resolve "${path}.${name}" inner (concatLists (map (below name) definitions))) option
    else if element ? options then
      mapAttrs (name: one: resolve "${path}.${name}" element.options [ one ]) value
    else if option.type.check value then
      value
    else
      throw "${path} is not of its type";

  joined = a: b: a // mapAttrs (name: inner: if a ? ${name} then joined a.${name} inner else inner) b;

  lib = {
    evalModules =
      { modules, specialArgs }:
      let
        load =
          source:
          let
            read = if builtins.isPath source then import source else source;
            module = if builtins.isFunction read then read (specialArgs // { inherit config lib; }) else read;
          in
          [ module ] ++ concatLists (map load (module.imports or [ ]));
        all = concatLists (map load modules);
        options = foldl' joined { } (map (module: module.options or { }) all);
        config = resolve "config" options (map (module: module.config or { }) all);
      in
      { inherit config; };

    mkOption = option: option // { _type = "option"; };
    mkEnableOption = _: lib.mkOption { type = anything; default = false; };
    mkIf = condition: content: { _type = "if"; inherit condition content; };
    mkMerge = contents: { _type = "merge"; inherit contents; };

    types = {
      inherit anything;
      bool = anything;
      str = anything;
      path = anything;
      port = anything;
      package = anything;
      ints.positive = anything;
      listOf = _: anything;
      attrsOf = element: anything // { inherit element; };
      submodule = module: module;
      nullOr = type: { check = value: value == null || type.check value; };
      enum = values: { check = value: elem value values; };
      strMatching = pattern: { check = value: builtins.isString value && builtins.match pattern value != null; };
    };

    escapeShellArg = text: "'${builtins.replaceStrings [ "'" ] [ "'\\''" ] text}'";
    filterAttrs = keep: set: listToAttrs (filter (pair: keep pair.name pair.value) (lib.mapAttrsToList (name: value: { inherit name value; }) set));
    hasPrefix = prefix: text: builtins.substring 0 (builtins.stringLength prefix) text == prefix;
    mapAttrsToList = make: set: map (name: make name set.${name}) (attrNames set);
    optionalAttrs = condition: set: if condition then set else { };
    optionals = condition: list: if condition then list else [ ];
  };
in
lib
