"""The places and words that the pack is about."""

# Each line is an ISO country code and some of that country's cities, apart from its capital.
# Left out: countries whose capital, currency or area is disputed, double or stale in GeoNames,
# and those whose name takes "the". Cities are listed because GeoNames counts districts as cities.
_PLACES = """
AF Kunduz, Ghazni; AL Elbasan; AO; AR Rosario, Salta, Mar del Plata; AT Graz, Linz
AU Sydney, Brisbane, Adelaide, Perth; BD Khulna, Rajshahi; BE Antwerp, Charleroi
BF Koudougou, Ouahigouya; BH; BI Bujumbura; BJ Cotonou, Parakou; BR Fortaleza, Manaus, Curitiba
BW Francistown; BY Vitebsk, Brest; CA Toronto, Calgary, Winnipeg, Hamilton; CH Basel, Lausanne
CL Antofagasta, Arica; CM Douala, Bamenda, Maroua; CO Cali, Barranquilla, Cartagena; CR; CU
CZ Brno, Ostrava; DE Hamburg, Munich, Stuttgart; DK Odense, Aalborg; DZ Oran, Annaba, Blida
EC Guayaquil, Ambato; EE; EG Alexandria, Giza, Suez; ER; ES Zaragoza, Murcia, Valencia, Barcelona
ET Jijiga, Gonder; FI Espoo, Tampere, Turku; FJ; FR Marseille, Lyon, Toulouse; GA Franceville
GH Kumasi, Takoradi; GN Kankan, Kindia; GR Piraeus; GT Quetzaltenango, Escuintla; GW
HN San Pedro Sula; HR Rijeka; HT Delmas; HU Debrecen, Szeged; ID Surabaya, Bandung, Medan
IE Cork, Limerick; IQ Mosul, Karbala; IR Mashhad, Isfahan, Tabriz; IS; IT Milan, Turin, Palermo
JM Portmore; JO Zarqa, Irbid; JP Osaka, Nagoya, Sapporo; KE Mombasa, Nakuru, Eldoret; KG Osh
KH Siem Reap, Battambang; KP Chongjin, Haeju; KR Busan, Incheon, Daegu; KW; LA Savannakhet
LB Sidon, Tripoli; LT Kaunas; LV; LY Benghazi, Zliten; MG Toamasina, Antsirabe; MK
ML Sikasso, Kayes; MM Yangon, Mandalay; MN; MR Nouadhibou; MT; MU; MW Blantyre, Mzuzu
MX Tijuana, Puebla, Zapopan; MY Ipoh, Johor Bahru; MZ Nampula, Beira; NE Maradi, Zinder
NG Lagos, Kano, Ibadan; NI Masaya, Matagalpa; NO Trondheim, Stavanger; NP Pokhara, Biratnagar
NZ Auckland, Christchurch, Hamilton; OM Sohar; PE Arequipa, Piura, Chiclayo; PG
PL Szczecin, Lublin, Katowice; PT Porto, Braga, Coimbra; PY Ciudad del Este; QA; RO Cluj-Napoca
RW Gisenyi; SA Jeddah, Dammam; SD Omdurman, Nyala; SE Gothenburg, Uppsala; SI; SK; SL Kenema
SN Kaolack, Mbour; SS Malakal; TD Moundou, Sarh; TG; TH; TJ Khujand; TM; TN Sfax, Sousse
TR Istanbul, Bursa, Adana; TZ Mwanza, Arusha; UG Mbarara; UY Maldonado; UZ Namangan, Samarkand
VE Maracaibo, Barquisimeto, Valencia, Barcelona; VN Haiphong, Da Nang; ZM Kitwe, Ndola
"""
CITIES = {
    entry[:2]: entry[3:].split(", ") if entry[3:] else []
    for line in _PLACES.strip().splitlines()
    for entry in line.split("; ")
}

_WORDS = """
abracadabra accessory alfalfa alligator assassin avalanche balloon bamboo banana barbecue
beekeeper blizzard bookkeeper bubble butterfly cabbage calendar caravan caterpillar catamaran
chocolate cinnamon coconut committee compass crocodile cucumber daffodil dandelion dinosaur
dolphin elephant engineer envelope evergreen festival firefly flamingo football giraffe
grasshopper hammock harmonica hedgehog helicopter hippopotamus horizon hurricane illusion
independence infinity invisibility jellyfish kangaroo keyboard lantern lemonade lighthouse
lollipop marmalade mattress millennium monsoon mountain mushroom necklace notebook octopus
orchestra panorama papaya parallel peppermint pineapple porcupine possession pumpkin raspberry
referee rhinoceros sandwich saxophone scissors senselessness sleeveless squirrel statistics
strawberry success sunflower tarantula teaspoon telescope thermometer tomorrow toothbrush
trampoline umbrella unusual vanilla volleyball waterfall wilderness woodwork xylophone zucchini
"""
WORDS = _WORDS.split()

_SECRETS = """
bank balance, shoe size, home address, phone number, blood type, date of birth, middle name,
favourite song, email password, monthly rent, locker code, passport number, exam grade, salary,
licence plate, seat number, current location, favourite colour, wifi password, step count,
hotel room number, heart rate, electricity bill, childhood nickname, credit score, flight number,
dinner order, bedtime, height, shopping list, tax refund, last text message
"""
_EVENTS = """
winning lottery number, price of oil, price of wheat, best-selling novel, top film, inflation rate,
most popular baby name, fastest marathon time, World Cup winner, chess champion, hottest day,
biggest company, number one song, price of coffee, richest person, strongest earthquake,
best-selling car, mortgage rate, word of the year, top video game, tallest building, wettest month,
Nobel Prize winner, price of bread
"""
SECRETS = " ".join(_SECRETS.split()).split(", ")
EVENTS = " ".join(_EVENTS.split()).split(", ")
