"""What artists call things. The patterns are searched for in a name's words, in lower case and spaced."""

import re
import unicodedata
from functools import lru_cache

from crushform_gpu._models.pieces import Piece
from crushform_gpu._text.names import snake_case

PROXY = re.compile(r"collision|collider|\b(ucx|ubx|usp|ucp|(conv)?colonly|proxy|hit ?box|physics|bbox|bounding ?box)\b")
SHORT_PROXY = re.compile(r"\b(col|coll|phys)\b")  # `col` is also short for colour
DETAIL_LEVEL = re.compile(r"\blod (\d+)\b")
STAGE = re.compile(r"shadow|\bground|backdrop")
SCENERY = re.compile(
    r"turn ?table|plinth|pedestal|podium|back ?(drop|ground)|cyclorama|show ?room|sky ?(box|dome|sphere)|environment"
    r"|\b(stand|stage|studio|ramps?|drape|dome(?! (light|lamp))|sockel|socle)\b"
)
BODY = re.compile(r"\b(body|hull|shell|karosserie|carrosserie)\b")
SECTION = re.compile(r"\b(l|r|left|right|front|rear|int|ext|interior|exterior|inner|outer|upper|lower)\b")
TRAILER = re.compile(r"trailer|caravan|\b(semi|dolly|anhanger|auflieger|remorque|remolque|rimorchio)\b")

GLASS = re.compile(
    r"glass|window|wind ?(shield|screen)|glazing|sun ?roof|scheibe|fenster|pare ?brise|parabri"
    r"|\b(glas|vitres?|verre|vidrios?|vidros?|cristal(es)?|vetr[oi]|steklo)\b"
)
BESIDE_GLASS = re.compile(
    r"gasket|rubber|wiper|pillar|mirror|gauge|fib(er|re) ?glass|surround|mou?lding|switch"
    r"|\b(trims?|frames?|seals?|borders?|sills?|strips?|chrome)\b"
)
LAMP = re.compile(
    r"(head|tail|brake|rear|front|fog|stop|reverse|turn) ?light|lights\b|lamp|signal|indicator|blinker|reflector"
    r"|\blens(es)?\b|siren|beacon|light ?bar|scheinwerfer|phare"
)

WHEEL = re.compile(r"wheel|\b(tires?|tyres?|rims?|hub ?caps?|rad|reifen|felgen?|roues?|pneus?|ruedas?|ruot[ae])\b")
BESIDE_WHEEL = re.compile(r"steer|spare|arch|\bwells?\b|wheel ?(well|hous)|fender|guard|liner")

FRONT = re.compile(
    r"front|head ?(light|lamp)|wind ?(shield|screen)|\b(hood|bonnet|grille?|radiator|vorne?|avant)\b|\b(fl|lf|rf)\b"
)
REAR = re.compile(
    r"rear(?! ?view)|\btail|(brake|reverse) ?(light|lamp)|\b(trunk|boot|exhaust|hinten|arriere|rl|rr|lr)\b"
)

# Tried in this order, so that a `trunk door` is a trunk.
PART_KINDS = {
    "trunk": re.compile(
        r"trunk|\bboot ?(lid)?\b|(tail|lift) ?gate|hatch(?! ?back)|deck ?lid|kofferraum|heckklappe|coffre"
    ),
    "hood": re.compile(r"\bhood|hood\b|bonnet|haube|\b(capot?|cofano)\b"),
    "bumper": re.compile(r"bumper|sto(ss|ß)(stange|fanger)|pare ?choc|para ?(choque|golpe|urti)"),
    "door": re.compile(r"(?<!in)(?<!out)door|\b(tur|tuer|porte|portiere|puerta|porta)\b"),
}
BESIDE_PART = re.compile(r"\b(sills?|jambs?|steps?|fuel|gas|floor|carpet|pillars?|struts?|openings?)\b")

_MEANINGLESS = re.compile(
    r"(\b(object|obj|mesh|node|geometry|geom|group|primitive|instance|shape|poly|surface|cube|plane|cylinder|circle"
    r"|default|material|mat|lod|\d+)\b ?)*"
)


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`BodyDoorLWindow.001` gives `body door l window 001`."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", snake_case(plain)))


def own_words(piece: Piece) -> str:
    """Of the nearest node whose name says something: exporters hang `Object_7` under `Windshield`."""
    return next((label for label in map(words, reversed(piece.nodes)) if not _MEANINGLESS.fullmatch(label)), "")


def all_words(piece: Piece) -> str:
    """Of every node above it, and of its material."""
    return " , ".join(words(name) for name in (*piece.nodes, piece.material.name))
