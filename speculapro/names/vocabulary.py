# ruff: noqa: RUF001
"""What is known of the words in names. A slash joins spellings of one name that no rule of sound would."""

PARTICLES = """
al el ul ud ur us ad ar as at az ash an bin bint binti ben ibn ould ag arap dan wa e i u y de del dela della
di da do dos das du des la le les los van von der den ter the of and for in et und بن ابن بنت ولد ال آل
"""

TITLES = """
mr mrs ms miss mister madam madame mme monsieur herr frau senor sir dame lord lady dr doctor prof professor
eng engr barr hon honourable rev reverend pastor bishop apostle chief mazi otunba oba alhaji alhaja alhadji
elhadj elhadji hajia hajiya haji hajji hadji haj hajj mallam malam mzee bwana sheikh shaikh shaykh sheik
imam mullah mulla maulavi mawlawi maulana mufti qari ustaz ustadh gen general maj major col colonel lt
lieutenant capt captain brig brigadier sgt commander cdr jr junior snr sr esq messrs شيخ الشيخ حاجي حاجی ملا
"""

# Two forms of different kinds belong to different companies. `any` says only that it is a company.
COMPANY_FORMS = {
    "private": """
        ltd, limited, llc, limited liability company, gmbh, gesellschaft mit beschränkter haftung, sarl, srl,
        société à responsabilité limitée, societatea cu răspundere limitată, lda, ltda, limitada, bv, pty,
        pvt, private, pte, sdn, bhd, sp z o o, ooo, tov, doo, sro, kft, sas, fze, fzco, wll,
        общество с ограниченной ответственностью, obshchestvo s ogranichennoi otvetstvennostyu
    """,
    "public": """
        plc, public limited company, jsc, ojsc, pjsc, cjsc, joint stock company, open joint stock company,
        public joint stock company, closed joint stock company, ao, oao, pao, zao, акционерное общество,
        открытое акционерное общество, публичное акционерное общество, закрытое акционерное общество,
        aktsionernoe obshchestvo, ag, aktiengesellschaft, sa, société anonyme, sociedad anónima, sa de cv, nv,
        spa, oyj, asa, sal
    """,
    "partnership": "llp, lp, limited partnership, kg",
    "any": "co, company, corp, corporation, inc, incorporated, cie, compagnie",
}

# Of trades and places: they say little of which company it is.
GENERIC = """
bank/banco/banque trading/trade group/groupe/grupo international/intl holding/holdings
enterprise/enterprises services/service ventures/venture industries/industry/industrial
investment/investments global national general shipping import export commercial development
finance/financial capital trust fund foundation association organization/organisation/org society union
center/centre agency office stores/store shop supermarket pharmacy hardware motors transport logistics
construction engineering technology/technologies/tech systems solutions management consulting partners sons
brothers/bros resources energy oil gas petroleum mining marine air airlines travel exchange money mobile
insurance products equipment new united first royal golden star city state africa african east west north
south ghana nigeria kenya uganda tanzania china
"""

# Borne by millions. Two different ones never count as a misspelling of each other.
COMMONEST = """
muhammad/mohammed/mohamed/mohammad/muhammed/muhamed/mohd/muhd/md/muhammadu/mohammadu/
mamadou/mamadu/momodou/mahamadou/mahamat/mouhamadou/mouhamed/maxamed/mehmet/magomed/محمد
ahmad/ahmed/ahmadu/amadou/amadu/axmed/ahmet/احمد ali/aly/aliyu/aliu/alieu/aliou/alioune/cali/علي
abd/abdul/abdel/abdal/abdoul/abdur/abdus/abdol/عبد abu/abou/ابو
abdullah/abdallah/abdullahi/abdulahi/abdoulaye/abdulai/abdoulie/abdellah/cabdullaahi/
cabdulahi/عبدالله allah/ullah/الله abdi/cabdi
ibrahim/ibrahima/ibraheem/ebrahim/ebrima/brahim/brahima/ibraahim/ابراهيم
hassan/hasan/hassane/hassani/xasan/alhassan/alassane/alhassane/حسن
hussein/hussain/husayn/hossein/hossain/huseyin/hussaini/husseini/xuseen/حسين
omar/umar/oumar/umaru/oumarou/cumar/omer/عمر
osman/usman/ousmane/uthman/othman/ousman/usmanu/athumani/cusmaan/cismaan/عثمان
yusuf/yousef/youssef/yousif/yussif/yusufu/issoufou/youssouf/يوسف musa/moussa/mousa/muuse/muse/موسى
abubakar/abubakr/aboubacar/aboubakar/boubacar/abubakari/babacar/abukar/ابوبكر adam/adamu/adamou/ادم
adama aden/adan sulaiman/suleiman/sulayman/souleymane/sulemana/suleyman/soliman/selemani/saleebaan/سليمان
ismail/ismael/ismaila/ismaaciil/اسماعيل issa/isa/issah/essa/ciise/عيسى
said/saeed/saidu/seydou/seidu/saidi/siciid/سعيد sayed/sayyid/syed/seyed/sayyed/سيد
mahmud/mahmoud/mahamud/mohamud/mahmood/maxamuud/محمود mustafa/mustapha/moustapha/mostafa/مصطفى
salim/salem/salum/سالم saleh/salih/salihu/salisu/صالح khalid/khaled/خالد rahman/rehman/رحمن
abdulrahman/abdurrahman/abdirahman/abderrahmane/abdourahmane/cabdiraxmaan juma/jumaa
fatima/fatma/fatuma/fatimah/fatoumata/fatou/fadumo/faadumo/فاطمة
aisha/aishatu/ayesha/aicha/aissatou/caasha/عائشة amina/aminata/aminah aminu
maryam/mariam/mariama/miriam/مريم khan/خان shah/شاه din/uddin/دين bello sani
yakubu/yaqub/yacoub/yacouba/yaqoub/يعقوب idris/idrissa/iddrisu/idrissu haruna/harun/haroun/harouna/هارون
diallo/jallow/jalloh/djalo traore/trawally kone/koneh coulibaly/kulibali toure/touray/turay
cisse/ceesay/sesay/sisse camara/kamara diop/jobe ndiaye/njie ouedraogo mensah owusu boateng osei asante
kwame/kwamena kofi kwaku/kweku/ekow kwasi/kwesi/akwasi yaw kojo/kwadwo/kodjo kwabena/kobina
ama akosua abena nana mwangi otieno
kamau ochieng odhiambo njoroge wanjiku john/jon joseph/josef james david peter paul michael/micheal daniel
samuel emmanuel/emanuel thomas charles george william robert richard mary maria marie anna/ana grace
elizabeth/elisabeth sarah/sara jean pierre jose juan luis carlos antonio francisco manuel smith johnson
williams brown jones garcia rodriguez martinez hernandez lopez gonzalez perez sanchez silva santos singh
kumar devi sharma patel nguyen tran kim/gim lee/li/ri/yi/rhee park/pak/bak choi/choe wang zhang chen liu
yang aleksandr/alexander/alexandre/oleksandr/aleksander sergei/sergey/serhii vladimir/volodymyr ivan
"""

COMMON = """
abbas/عباس aziz/عزيز karim/كريم hamid/حميد rashid/رشيد nasir/nasser/nassir/nasiru/ناصر amin/امين amir/امير
jamal/جمال kamal/كمال hamza/حمزة bashir/bashiru/بشير nur/noor/nour/nuur/نور qasim/kassim/kasim/قاسم
salah/صلاح yahya/yahaya/يحيى yasin/yassin/ياسين zakaria/zakariya/zakari saad/سعد sultan/سلطان salman/سلمان
tariq/tarek faisal/faysal farah/faarax farooq/faruk/farouk habib/حبيب hadi hakim/حكيم halima
khadija/hadiza/kadiatou zainab/zeinab hawa/hauwa/awa jafar/jaafar/جعفر khalil/خليل latif/لطيف
mahdi/mehdi/مهدي majid/مجيد malik/مالك mansur/mansour/منصور rahim/رحيم reza/raza/رضا sadiq/sadik salam/سلام
sharif/sherif/sheriff/شريف tahir/tahiru ghulam/غلام gul iqbal akbar/اكبر anwar asif bilal
daud/dawood/dauda/daouda/داود ilyas/elias ishaq/isaac/issaka/isiaka jibril/djibril/jibrin
abdulmumin/abdulmumini
yunus/younes/yunusa
abdulkadir/abdikadir/abdelkader/abdulqadir/cabdiqaadir abdulaziz/abdiaziz/abdelaziz abdulkarim/abdikarim
ramadan/ramadhani/ramadhan/رمضان hamisi/khamis rajabu shabani/shaban bakari omari jama/jaamac
warsame/warsameh hersi/xirsi ismaili garba lawal shehu kabiru/kabir danjuma yusufa modu bukar abba baba
mamman sanusi tijani/tidiane/tijan lamin/lamine sekou/sheku bah/ba barry sow sy fall
gueye/gaye faye sarr diouf/joof keita
konate diarra sylla fofana bangura conteh/conde/konteh koroma/kourouma sawadogo kouassi kouame kouadio koffi
yao konan appiah amoah addo agyeman/agyemang acheampong adjei/agyei ofori tetteh darko yeboah antwi ansah
oppong frimpong amoako opoku adu asare badu bonsu donkor quaye lamptey nii adwoa/adjoa akua afua/efua/afia
yaa esi okafor okeke okoro okonkwo eze obi nwosu nwachukwu chukwu igwe chinedu emeka/chukwuemeka ifeanyi
ike/ikechukwu
ngozi uche adebayo adeyemi adewale ajayi ojo oladipo olawale babatunde/tunde segun/olusegun balogun akpan
udo okon effiong maina kariuki kimani wanjiru njeri wambui muthoni macharia onyango omondi owino okoth ouma
achieng akinyi atieno wafula wanyonyi barasa simiyu mutua musyoka mutuku kiprop kipkemboi kiplagat cheruiyot
koech rotich korir chebet okello opio mugisha tumusiime mukasa kato habimana nshimiyimana uwimana ilunga
kasongo ngoy banda phiri moyo ncube tesfaye abebe bekele tadesse kebede getachew alemu girma haile deng
garang anthony andrew stephen/steven francis patrick philip/phillip simon mark martin moses benjamin
christopher edward eric/erick felix frank henry jacob joshua kevin matthew/mathew solomon sunday victor
vincent emma godfrey innocent blessing comfort esther faith florence jane janet joyce margaret mercy
patience rose ruth susan agnes alice ann/anne catherine/katherine christine jennifer linda patricia barbara
miller davis wilson taylor anderson moore jackson white harris thompson clark lewis walker young king jorge
miguel pedro jesus alberto fernando rafael javier eduardo ricardo roberto mario alejandro angel carmen rosa
ramirez torres flores rivera gomez diaz cruz reyes morales ortiz gutierrez fernandez alvarez ruiz castro
moreno pereira oliveira souza/sousa ferreira costa joao andrei/andrey/andrii dmitri/dmitry/dmytro
alexei/aleksey/oleksii mikhail/mykhailo nikolai/mykola yuri/yury/iurii igor/ihor oleg/oleh viktor pavel
elena/olena olga irina natalia ivanov petrov hans muller/mueller schmidt huang zhao wu zhou xu sun zhu lin
wei ming jong/jung/jeong/chong yong chol/chul/cheol song/sung/seong kang/gang jang/chang hyon/hyun/hyeon
kyong/kyung/gyeong kwang/gwang
"""
