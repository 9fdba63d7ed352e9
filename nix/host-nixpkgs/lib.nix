with builtins;
rec {
  genAttrs = names: f: listToAttrs (map (name: { inherit name; value = f name; }) names);
  makeBinPath = packages: concatStringsSep ":" (map (package: "${package}/bin") packages);
  escapeShellArg = word: "'${replaceStrings [ "'" ] [ "'\\''" ] (toString word)}'";
  escapeShellArgs = words: concatStringsSep " " (map escapeShellArg words);
  strings.sanitizeDerivationName =
    name: concatStringsSep "-" (filter isString (split "[^[:alnum:]+._?=-]+" name));
}
