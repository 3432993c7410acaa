//! What `redact` finds, and what it leaves alone.

use super::*;

/// The shapes of vendors' credentials, as [`made_up`] reads them.
const VENDORS: [(&str, &str); 44] = [
    ("OpenAI", "sk-proj-*{40}_*{33}T3BlbkFJ*{20}-*{53}"),
    ("OpenAI, older", "sk-*{20}T3BlbkFJ*{20}"),
    ("Anthropic", "sk-ant-api03-*{12}_*{30}-*{49}AA"),
    ("DeepSeek", "sk-%{32}"),
    ("OpenRouter", "sk-or-v1-%{64}"),
    ("Groq", "gsk_*{52}"),
    ("xAI", "xai-*{80}"),
    ("Perplexity", "pplx-*{48}"),
    ("Hugging Face", "hf_*{34}"),
    ("Replicate", "r8_*{37}"),
    ("NVIDIA", "nvapi-*{30}_*{33}"),
    ("AWS", "AKIA^{16}"),
    ("Google", "AIzaSy*{10}-*{22}"),
    ("Google OAuth", "GOCSPX-*{28}"),
    ("Microsoft Entra", "*{3}8Q~*{20}.*{13}"),
    ("Alibaba", "LTAI*{20}"),
    ("DigitalOcean", "dop_v1_%{64}"),
    ("Databricks", "dapi%{32}"),
    ("GitHub", "ghp_*{36}"),
    ("GitHub, fine-grained", "github_pat_*{22}_*{59}"),
    ("GitLab", "glpat-*{9}-*{10}"),
    ("Slack", "xoxb-#{12}-#{13}-*{24}"),
    ("Slack webhook", "https://hooks.slack.com/services/T^{8}/B^{10}/*{24}"),
    ("Discord", "M*{25}.*{6}.*{38}"),
    ("Telegram", "#{10}:AA*{33}"),
    ("Stripe", "sk_live_*{24}"),
    ("Stripe webhook", "whsec_*{32}"),
    ("Square", "sq0atp-*{22}"),
    ("Shopify", "shpat_%{32}"),
    ("Twilio", "SK%{32}"),
    ("SendGrid", "SG.*{22}.*{43}"),
    ("Mailgun", "key-%{32}"),
    ("Mailchimp", "%{32}-us#{2}"),
    ("npm", "npm_*{36}"),
    ("PyPI", "pypi-AgEIcHlwaS5vcmc*{70}"),
    ("Docker", "dckr_pat_*{27}"),
    ("Vault", "hvs.*{90}"),
    ("Doppler", "dp.st.dev.*{43}"),
    ("Grafana", "glsa_*{32}_%{8}"),
    ("Postman", "PMAK-%{24}-%{34}"),
    ("Linear", "lin_api_*{40}"),
    ("Notion", "ntn_#{11}*{35}"),
    ("Atlassian", "ATATT3*{180}=^{8}"),
    ("JSON Web Token", "eyJ*{33}.eyJ*{70}.*{43}"),
];

/// The model's view of `text`, with `#` for each placeholder.
async fn masked(mock: &Mock, gateway: &Gateway, text: &str) -> String {
    let placeholder = Regex::new("MASKED_[0-9a-f]{16}").unwrap();
    placeholder.replace_all(&sent(mock, gateway, text).await, "#").into_owned()
}

#[tokio::test]
async fn every_vendors_credentials_are_found_wherever_they_stand() {
    let (mock, gateway) = start(REDACT).await;
    let settings =
        ["§", "It is §.", "call(\"§\", 1)", "密钥是§吗", r#"{"out":"a\n§\n"}"#, "?k=§&b"];
    let mut random = fastrand::Rng::with_seed(1);
    for (vendor, shape) in VENDORS {
        let lines = settings.iter().cycle().take(24);
        let text: Vec<_> = lines.map(|it| it.replace('§', &made_up(shape, &mut random))).collect();
        let shown =
            if shape.starts_with("https") { "https://hooks.slack.com/services/#" } else { "#" };
        let expected = vec![settings.join("\n").replace('§', shown); 4].join("\n");
        assert_eq!(masked(&mock, &gateway, &text.join("\n")).await, expected, "{vendor}");
    }
}

#[tokio::test]
async fn a_password_is_found_by_what_stands_around_it() {
    let (mock, gateway) = start(REDACT).await;
    let mut random = fastrand::Rng::with_seed(2);
    for (setting, shape) in [
        ("HOST=db\r\nDB_PASSWORD=§\r\nPORT=1\r\n", "*{4}&;,\"'\\n*{4}"),
        ("\u{feff}DB_PASSWORD=§", "p#{3}*{4}"),
        ("    12→export SMTP_PASS='§'", "*{4} \"*{4}"),
        ("3\tJWT_SECRET=\"§\" # rotated", "*{4} \\\"*{4}"),
        (".env:4:API_TOKEN=§", "swordfish"),
        ("      - MYSQL_ROOT_PASSWORD=§", "*{6}#{1}"),
        ("      POSTGRES_PASSWORD: §", "a#{2}*{9}"),
        ("SECRET_KEY = '§'", "a1b2*{30}"),
        ("spring.datasource.password=§", "*{9}#{1}"),
        ("Run `PGPASSWORD=§ psql`.", "*{9}#{1}"),
        (r#"{"output":"A=1\nDB_PASSWORD=§\nB_SECRET=\"§\"","exit":0}"#, "*{9}#{1}"),
        ("postgres://app:§@db.internal:5432/app", "*{5}@%40*{5}"),
        ("redis://:§@127.0.0.1", "*{12}"),
        ("Server=db;User Id=sa;Password=§;", "*{9}#{1}!"),
        ("aws_secret_access_key = §", "a1b2*{10}/*{12}+*{12}"),
        ("AZURE_OPENAI_KEY=§", "a1%{30}"),
        (r#""client_secret": "§","#, "a1b2*{28}"),
        ("curl -H 'Authorization: Bearer §'", "a1b2*{28}"),
    ] {
        let text = setting.replace('§', &made_up(shape, &mut random));
        assert_eq!(masked(&mock, &gateway, &text).await, setting.replace('§', "#"), "{text}");
    }
}

#[tokio::test]
async fn a_private_key_is_masked_line_by_line() {
    let (mock, gateway) = start(REDACT).await;
    let mut random = fastrand::Rng::with_seed(3);
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    for between in ["\n", "\r\n", r"\n", "\n  1024\t"] {
        let lines = (0..25).map(|_| "*{30}/*{30}+*{2}").chain(["a*{9}=="]);
        let body: Vec<_> = lines.map(|shape| made_up(shape, &mut random)).collect();
        let key = |body: String| {
            [&*begin, &*body, &*end, "aNameThatIsAsLongAsTheLineOfAKeyIs"].join(between)
        };
        assert_eq!(
            masked(&mock, &gateway, &key(body.join(between))).await,
            key(["#"; 26].join(between))
        );
    }
}

#[tokio::test]
async fn code_hashes_and_stand_ins_pass_untouched() {
    let (mock, gateway) = start(REDACT).await;
    let lines = [
        "commit %{40}",
        "blob = '*{200}/EAAC*{120}+*{20}'",
        "AWS_ACCESS_KEY_ID=AKIA^{9}EXAMPLE AWS_SECRET_ACCESS_KEY=a1b2*{26}EXAMPLEKEY",
        "checksum = \"%{64}\"",
        "\"integrity\": \"sha512-*{40}/*{45}==\",",
        "id = '%{8}-%{4}-4%{3}-a%{3}-%{12}'",
        "<div class=\"sk-fading-circle-animation-delay\">",
        "    password=password,",
        "    API_KEY=os.environ[\"API_KEY\"],",
        "const API_KEY = process.env.API_KEY;",
        "let password = read_password_from_the_terminal();",
        "url.password = utf8PercentEncodeString(password);",
        "DB_PASSWORD=${DB_PASSWORD}",
        "GITHUB_TOKEN=$TOKEN OPENAI_API_KEY=<your-key> API_KEY=your_api_key_here",
        "MAX_TOKENS=4096 PASSWORD_MIN_LENGTH=12 TOKEN_URL=https://example.com/oauth2/v1/token",
        "postgres://user:password@localhost/db and https://example.com:8080/@ann",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { return parse_the_private_key_that_follows_here(); }",
    ];
    let text = made_up(&lines.join("\n"), &mut fastrand::Rng::with_seed(4));
    assert_eq!(sent(&mock, &gateway, &text).await, text);
}

/// A search that took quadratic time would need hours for any of these.
#[tokio::test]
async fn hostile_text_takes_linear_time() {
    let kinds = "options = { kinds = ['secrets', 'email', 'phone', 'card'] }";
    let (mock, gateway) = start(&format!("{REDACT}{kinds}")).await;
    mock.always(Turn::text("Done."));
    let mut random = fastrand::Rng::with_seed(5);
    let begin = format!("-----{} PRIVATE KEY-----", "BEGIN");
    for shape in
        ["a", "A_PASS=\"", "://a:", "a@", "1 ", "eyJ*{12}-AKIA^{16}-", "A_PASS=a1*{8}\n", &begin]
    {
        let sample: String = (0..100).map(|_| made_up(shape, &mut random)).collect();
        let text = sample.repeat((500_000 / sample.len()).max(1));
        gateway.chat("m", &text).send().await.answer();
    }
}
