use super::*;

async fn request_id(request: Request) -> String {
    request.send().await.header("x-request-id").unwrap().to_owned()
}

fn flag(gateway: &Gateway, id: &str, intent: &str) -> Request {
    gateway.post("/v1/feedback", &json!({ "request_id": id, "intent": intent }))
}

async fn samples(gateway: &Gateway, query: &str) -> Vec<Value> {
    let reply = gateway.admin.get(&format!("/api/samples{query}")).send().await;
    reply.json()["samples"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_caller_flags_only_its_own_requests_and_nothing_is_kept_unasked() {
    let gateway = Gateway::start(&(config("") + &key_block("ann") + &key_block("bob"))).await;
    let id = request_id(gateway.chat("general", UNRELATED).bearer("secret-of-ann")).await;
    let as_ann = async |request: Request| request.bearer("secret-of-ann").send().await;

    flag(&gateway, &id, "summary").send().await.error(401);
    flag(&gateway, &id, "summary").bearer("secret-of-bob").send().await.error(404);
    as_ann(flag(&gateway, "unknown", "summary")).await.error(404);
    as_ann(gateway.get("/v1/feedback")).await.error(405);
    as_ann(gateway.post("/v1/feedback", &json!({ "request_id": id }))).await.error(400);
    let mistyped = as_ann(flag(&gateway, &id, "sumary")).await.error(400);
    assert_mentions(&mistyped.message, &["`summary`"]);

    assert_eq!(as_ann(flag(&gateway, &id, "summary")).await.json()["kept"], false);
    assert_mentions(&gateway.logged("intent flagged").await, &[&id, "summary"]);
    assert_eq!(samples(&gateway, "").await.len(), 0);
    assert!(!gateway.setup.data_dir().join("samples.sqlite").exists());
}

#[tokio::test]
async fn an_accepted_sample_is_an_example_at_once_and_until_it_is_deleted() {
    let gateway = Gateway::start(&config("keep_samples = true")).await;
    let prompt = "translate this report into bullet points";
    assert_eq!(intent_of(&gateway, prompt).await.as_deref(), Some("translation"));
    let id = request_id(gateway.chat("general", prompt)).await;
    assert_eq!(flag(&gateway, &id, "summary").send().await.json()["kept"], true);
    assert_eq!(intent_of(&gateway, prompt).await.as_deref(), Some("translation"));

    let [sample] = &samples(&gateway, "").await[..] else { panic!("expected one sample") };
    let shown = ["text", "status", "decided", "intent"].map(|field| &sample[field]);
    assert_eq!(shown, [prompt, "flagged", "translation", "summary"]);
    let path = format!("/api/samples/{}", sample["id"]);
    assert_eq!(gateway.admin.request("POST", &format!("{path}/accept")).send().await.status, 200);
    assert_eq!(intent_of(&gateway, prompt).await.as_deref(), Some("summary"));

    let setup = gateway.into_setup();
    setup.rewrite_config(&config(""));
    let gateway = setup.start().await;
    assert_eq!(intent_of(&gateway, prompt).await.as_deref(), Some("summary"));
    assert_eq!(samples(&gateway, "?status=accepted").await.len(), 1);

    for status in [200, 404] {
        assert_eq!(gateway.admin.request("DELETE", &path).send().await.status, status);
    }
    assert_eq!(intent_of(&gateway, prompt).await.as_deref(), Some("translation"));
}

#[tokio::test]
async fn an_unsure_prompt_is_kept_and_the_operator_names_its_intent() {
    let gateway = Gateway::start(&config("keep_samples = true")).await;
    assert_eq!(intent_of(&gateway, UNRELATED).await, None);
    eventually("the sample", async || samples(&gateway, "?status=unsure").await.len() == 1).await;

    for (id, intent, status) in [(1, "absent", 400), (2, "summary", 404), (1, "translation", 200)] {
        let accept =
            gateway.admin.post(&format!("/api/samples/{id}/accept"), &json!({ "intent": intent }));
        assert_eq!(accept.send().await.status, status);
    }

    assert_eq!(gateway.chat("general", UNRELATED).send().await.served_by(), "translator");
    assert_eq!(samples(&gateway, "").await.len(), 0);
}
