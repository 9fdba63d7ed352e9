# Readings of a vestigia JSON report, as the short texts that the tables compare.

def leaks: .sites[] | select(.status == "leak");

# A site's or a frame's file name and line.
def place: "\(.file // "?" | sub(".*/"; "")):\(.line // "?")";

def listed: if length == 0 then "none" else unique | map(tostring) | join(", ") end;

# The verdict, then every site, which `where` locates.
def outcome(where):
  [.sites[] | "\(if .status == "leak" then .class else .status end) \(where)"] as $sites
  | if $sites == [] then .verdict else "\(.verdict): \($sites | listed)" end;

def outcome: outcome(place);

# For each stack of a site, the frames of the instruction itself: inlined ones, then their host.
def own_frames: .stacks[] | .[:(map(.inlined) | index(false) // length) + 1];
